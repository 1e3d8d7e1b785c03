// Contributions and picks. A warp owns a tile and walks its splats as blending does.
#include "cuda/tile_walk.h"

namespace jax_splat {
namespace {

// One tile, and this lane's pixel of it.
template <class P, template <class, class> class State>
struct TileOfWarp {
  const WarpPlace place;
  const TileStack<1> tile;
  const Viewport viewport;
  const int column, row;
  State<P, float> pixels[1];

  template <class Arguments>
  SPLAT_DEVICE explicit TileOfWarp(const Arguments& a)
      : place(a),
        tile(place),
        viewport(a.job.viewport(place.view)),
        column(tile.left + tile.column(0)),
        row(tile.top + tile.row()),
        pixels{a.template load_pixel<P>(place.view, viewport, column, row)} {}

  // Calls blend(slot, raw alpha, rules) for each splat, and end(slots) after each 32 of them.
  template <class Blend, class End>
  SPLAT_DEVICE void walk(WalkStorage<P>& storage, const PassArguments& a, Blend blend, End end) {
    if (place.patch.begin == place.patch.end) return;
    TileWalk<P, TileStack<1>> walk(storage, a, place, viewport.origin, tile);
    const auto blend_gathered = [&](int count, BlendRules rules) {
      int first = 0;
      SPLAT_NO_UNROLL
      for (; first < count && tile.live_lanes(pixels); first += kSplatsPerStopCheck) {
        SPLAT_UNROLL
        for (int step = 0; step < kSplatsPerStopCheck; step += Gathered<P>::kGroup) {
          walk.for_each_in_group(first + step, [&](int i, auto alphas, auto, const Values<P>&) {
            blend(first + step + i, alphas[0], rules);
          });
        }
      }
      end(min(first, count));
    };
    while (walk.next(tile.live_lanes(pixels), blend_gathered)) {
    }
  }
};

// The weights are transposed through shared memory, so that a lane then sums up one splat.
template <class P>
__global__ void __launch_bounds__(kBlendThreads, P::kIsTraced ? 4 : 6)
    contribution_kernel(const __grid_constant__ ContributionArguments a) {
  await_previous_kernel();
  struct Storage {
    WalkStorage<P> walk;
    // The padding moves each splat to the next four banks.
    Quad weights[kWarp][kTilePixels / 4 + 1];
  };
  __shared__ Storage all[kBlendWarps];
  Storage& storage = warp_element(all);
  TileOfWarp<P, MaskedPixel> own(a);
  own.walk(
      storage.walk, a,
      [&](int slot, float raw_alpha, BlendRules rules) {
        reinterpret_cast<float*>(storage.weights[slot])[lane_id()] =
            own.pixels[0].blend(raw_alpha, rules);
      },
      [&](int slots) {
        __syncwarp();
        if (lane_id() >= slots) return;
        Contribution<float> sums{};
        SPLAT_UNROLL
        for (int i = 0; i < kTilePixels / 4; ++i) {
          const Quad four = storage.weights[lane_id()][i];
          SPLAT_UNROLL
          for (const float weight : four.at) sums.add(weight);
        }
        a.add(own.place.view, storage.walk.gathered.indices[lane_id()], sums);
      });
}

template <class P>
__global__ void __launch_bounds__(kBlendThreads, P::kIsTraced ? 4 : 6)
    pick_kernel(const __grid_constant__ PickArguments a) {
  await_previous_kernel();
  __shared__ WalkStorage<P> all[kBlendWarps];
  WalkStorage<P>& storage = warp_element(all);
  TileOfWarp<P, PickingPixel> own(a);
  own.walk(
      storage, a,
      [&](int slot, float raw_alpha, BlendRules rules) {
        own.pixels[0].blend(raw_alpha, storage.gathered.indices[slot], rules);
      },
      [](int) {});
  a.store_pixel(own.place.view, own.viewport, own.column, own.row, own.pixels[0]);
}

}  // namespace

void sum_contributions(Device& device, const ContributionArguments& a) {
  a.with_plain_pass([&](auto pass) {
    launch(device, contribution_kernel<decltype(pass)>, blend_blocks(a.job), kBlendThreads, a);
  });
}

void pick(Device& device, const PickArguments& a) {
  a.with_plain_pass([&](auto pass) {
    launch(device, pick_kernel<decltype(pass)>, blend_blocks(a.job), kBlendThreads, a);
  });
}

}  // namespace jax_splat
