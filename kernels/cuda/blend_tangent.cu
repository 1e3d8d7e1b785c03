// The tangent of blending. A warp owns one or two tiles and a lane one or two pixels, for one
// tangent or for up to six, which then share the walk and each α.
//
// It is bound by arithmetic and by its reads of shared memory, which two pixels share.
#include <cuda_pipeline.h>

#include "cuda/tile_walk.h"

namespace jax_splat {
namespace {

constexpr uint32_t kShareFrom = 3;  // Tangents. Fewer are faster with a walk for each.
template <class P>
constexpr float kTwoTilesFrom = P::kTangents > 1 ? 0 : 2;

template <class P>
struct Storage {
  // Of the gathered splats, this many at a time have their tangents here.
  static constexpr int kSplats = P::kTangents > 1 ? kWarp / 2 : kWarp;

  WalkStorage<P> walk;
  SplatTangent<P> tangents[kSplats][P::kTangents];

  // A splat's moments lie together, so neighbouring lanes copy neighbouring quads.
  SPLAT_DEVICE void gather(const WalkTangents<P>& source, int first) {
    constexpr uint32_t kQuads = sizeof(Moments) / sizeof(Quad), kPerSplat = kQuads * P::kTangents;
    const uint32_t* indices = walk.gathered.indices + first;
    __syncwarp();
    SPLAT_UNROLL
    for (uint32_t round = 0; round < kSplats * kPerSplat / kWarp; ++round) {
      const uint32_t piece = round * kWarp + lane_id(), splat = piece / kPerSplat;
      const uint32_t tangent = piece % kPerSplat / kQuads, quad = piece % kQuads;
      __pipeline_memcpy_async(
          reinterpret_cast<Quad*>(tangents[splat][tangent].at) + quad,
          reinterpret_cast<const Quad*>(&source.moments(indices[splat], tangent)) + quad,
          sizeof(Quad));
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncwarp();
    if constexpr (!SplatTangent<P>::kIsInMoments) {
      source.complete(indices[lane_id()], *tangents[lane_id()]);
      __syncwarp();
    }
  }
};

template <class P, class Tiles>
SPLAT_DEVICE void blend_tiles(const BlendTangentArguments& a, const WalkTangents<P>& tangents,
                              const WarpPlace& place, Tiles tiles, Storage<P>& storage) {
  constexpr int kSplats = Storage<P>::kSplats, kGroup = Gathered<P>::kGroup;
  const Viewport viewport = a.job.viewport(place.view);
  PixelTangents<P, float> pixels[Tiles::kCount];
  SPLAT_UNROLL
  for (int i = 0; i < Tiles::kCount; ++i) {
    pixels[i] = a.load_pixel<P>(place.view, viewport, tiles.left + tiles.column(i),
                                tiles.top + tiles.row());
  }

  if (place.patch.begin < place.patch.end) {
    TileWalk<P, Tiles> walk(storage.walk, a, place, viewport.origin, tiles);
    const auto blend_gathered = [&](int count, BlendRules rules) {
      SPLAT_NO_UNROLL
      for (int first = 0; first < count && tiles.live_lanes(pixels); first += kGroup) {
        if (first % kSplats == 0) storage.gather(tangents, first);
        const auto* own = storage.tangents + first % kSplats;
        walk.for_each_in_group(first,
                               [&](int slot, auto alphas, auto offsets, const Values<P>& values) {
                                 SPLAT_UNROLL
                                 for (int i = 0; i < Tiles::kCount; ++i)
                                   pixels[i].blend(alphas[i], offsets[i], values, own[slot], rules);
                               });
      }
    };
    while (walk.next(tiles.live_lanes(pixels), blend_gathered)) {
    }
  }

  const Viewport same = a.job.viewport(place.view);
  tangents.for_each_view([&](int tangent, uint32_t view) {
    SPLAT_UNROLL
    for (int i = 0; i < Tiles::kCount; ++i) {
      a.store_tangent(view, same, tiles.left + tiles.column(i), tiles.top + tiles.row(), pixels[i],
                      tangent);
    }
  });
}

template <class P>
__global__ void __launch_bounds__(kBlendThreads, P::kTangents > 1 || P::kIsTraced ? 3
                                                 : P::kValues <= 4                ? 5
                                                                                  : 4)
    blend_tangent_kernel(const __grid_constant__ BlendTangentArguments a, uint32_t walks) {
  await_previous_kernel();
  __shared__ Storage<P> storage[kBlendWarps];
  const WarpPlace place(a, walks, [&](uint32_t walk) { return WalkTangents<P>(a, walk).view(); });
  const WalkTangents<P> tangents(a, place.walk);
  Storage<P>& own = warp_element(storage);
  with_tiles<P>(place, kTwoTilesFrom<P>,
                [&](auto tiles) { blend_tiles(a, tangents, place, tiles, own); });
}

template <class P>
void launch_walks(Device& device, const BlendTangentArguments& a) {
  const uint32_t walks = a.walks(P::kTangents);
  launch(device, blend_tangent_kernel<P>, blend_blocks(a.job, walks), kBlendThreads, a, walks);
}

}  // namespace

void blend_tangent(Device& device, const BlendTangentArguments& a) {
  a.with_pass([&](auto pass) {
    using P = decltype(pass);
    // Other passes lack the registers for more tangents.
    if constexpr (kMostTiles<P> == 2) {
      if (a.group.members >= kShareFrom)
        return launch_walks<WithTangents<P, kMostTangents>>(device, a);
    }
    launch_walks<WithTangents<P, 1>>(device, a);
  });
}

}  // namespace jax_splat
