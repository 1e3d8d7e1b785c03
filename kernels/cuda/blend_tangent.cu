// The tangent of blending. A warp owns a tile and a lane a pixel, for one tangent or for up to six,
// which then share the walk and each α.
#include "cuda/tile_walk.h"

namespace jax_splat {
namespace {

constexpr uint32_t kShareFrom = 3;  // Tangents. Fewer are faster with a walk for each.

template <class P>
__global__ void __launch_bounds__(kBlendThreads, P::kValues <= 16 ? 6
                                                 : P::kIsWide     ? 3
                                                                  : 4)
    blend_tangent_kernel(const __grid_constant__ BlendTangentArguments a, uint32_t walks) {
  await_previous_kernel();
  __shared__ WalkStorage<P> storage[kBlendWarps];
  const TangentReader<P> reader(a, WarpPlace::turn(walks));
  const WarpPlace place(a, walks, reader.view());
  const TileStack<1> tile(place);
  const Viewport viewport = a.job.viewport(place.view);
  const int column = tile.left + tile.column(0), row = tile.top + tile.row();
  PixelTangents<P, float> pixels[] = {{viewport.draws(column, row) ? 1.0f : 0.0f, 1, {}}};

  if (place.patch.begin < place.patch.end) {
    TileWalk<P, TileStack<1>, false, TangentReader<P>> walk(warp_element(storage), a, place,
                                                            viewport.origin, tile, reader);
    const auto blend_gathered = [&](int count, BlendRules rules) {
      SPLAT_NO_UNROLL
      for (int first = 0; first < count; first += Gathered<P>::kGroup) {
        if (first % kSplatsPerStopCheck == 0 && !tile.live_lanes(pixels)) break;
        walk.for_each_in_group(first, [&](int, auto alphas, auto offsets, const Values<P>& values) {
          pixels[0].blend(alphas[0], offsets[0], values, rules);
        });
      }
    };
    while (walk.next(tile.live_lanes(pixels), blend_gathered)) {
    }
  }
  reader.store_pixel(viewport, column, row, pixels[0]);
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
    // Other passes lack the shared memory for more tangents.
    if constexpr (kMostTiles<P> == 2) {
      if (a.group.members >= kShareFrom)
        return launch_walks<WithTangents<P, kMostTangents>>(device, a);
    }
    launch_walks<WithTangents<P, 1>>(device, a);
  });
}

}  // namespace jax_splat
