// Blending. A warp owns one or two tiles and a lane one pixel in each. The warp sees only the
// splats that reach its own pixels, and leaves as soon as all of those have stopped.
#include "cuda/tile_walk.h"

namespace jax_splat {
namespace {

constexpr int kSplatsPerStopCheck = 8;

template <class P, class Tiles>
SPLAT_DEVICE void blend_tiles(const BlendArguments& a, const WarpPlace& place, Tiles tiles,
                              WalkStorage<P>& storage) {
  Pixel<P, float> pixels[Tiles::kCount];
  SPLAT_UNROLL
  for (int tile = 0; tile < Tiles::kCount; ++tile) {
    pixels[tile] = {place.viewport.draws(tiles.column(), tiles.row(tile)) ? 1.0f : 0.0f, 1, {}};
  }

  if (place.patch.begin < place.patch.end) {
    TileWalk<P, Tiles> walk(storage, a, place, tiles);
    while (walk.has_more() && tiles.is_live(pixels)) {
      const int count = walk.gather();
      SPLAT_UNROLL
      for (int first = 0; first < kWarp; first += Gathered<P>::kGroup) {
        const bool is_check = first > 0 && first % kSplatsPerStopCheck == 0;
        if (first >= count || (is_check && !tiles.is_live(pixels))) break;
        walk.for_each_in_group(
            first, [&](int, int tile, float raw_alpha, Offset<float> at, const Values<P>& values) {
              pixels[tile].blend(raw_alpha, at, values, a.rules());
            });
      }
    }
  }

  const Viewport viewport = a.job.viewport(place.view);
  SPLAT_UNROLL
  for (int tile = 0; tile < Tiles::kCount; ++tile) {
    a.store_pixel(place.view, viewport, tiles.column(), tiles.row(tile), pixels[tile]);
  }
}

template <class P>
__global__ void __launch_bounds__(kBlendThreads, P::kValues <= 4 ? 16 : 8)
    blend_kernel(const __grid_constant__ BlendArguments a) {
  __shared__ WalkStorage<P> storage[kBlendWarps];
  const WarpPlace place(a);
  WalkStorage<P>& own = warp_element(storage);
  with_tiles<P>(place, [&](auto tiles) { blend_tiles(a, place, tiles, own); });
}

}  // namespace

void blend(Device& device, const BlendArguments& a) {
  a.with_pass([&](auto pass) {
    launch(device, blend_kernel<decltype(pass)>, blend_blocks(a.job), kBlendThreads, a);
  });
}

}  // namespace jax_splat
