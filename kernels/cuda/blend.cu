// Blending. A warp owns a stack of tiles and a lane one pixel in each. The warp sees only the
// splats that reach its own pixels, and leaves as soon as all of those have stopped.
#include "cuda/tile_walk.h"

namespace jax_splat {
namespace {

template <int kStack>
__global__ void __launch_bounds__(kBlendThreads)
    blend_kernel(const __grid_constant__ BlendArguments a) {
  __shared__ typename TileWalk<kStack>::Storage warp_storage[kBlendWarps];
  auto& storage = warp_element(warp_storage);
  const TileStack<kStack> tiles(a.job, a.drawing);
  const int column = tiles.left + tiles.column();
  Pixel<float> pixels[kStack];
  SPLAT_UNROLL
  for (int tile = 0; tile < kStack; ++tile) {
    pixels[tile] = Pixel<float>::start(is_inside(a.job.size, column, tiles.top + tiles.row(tile)));
  }

  TileWalk<kStack> walk(storage, a.job, a.drawing, tiles);
  while (walk.has_more() && tiles.is_live(pixels)) {
    const int count = walk.gather();
    SPLAT_UNROLL
    for (int first = 0; first < kWarp; first += kGroup) {
      if (first >= count || (first % 8 == 0 && first > 0 && !tiles.is_live(pixels))) break;
      storage.gathered.template for_each_in_group<kStack>(
          first, [&](int, int tile, float raw_alpha, Vec3 rgb) {
            pixels[tile].blend(raw_alpha, rgb, a.job.options.max_alpha);
          });
    }
  }

  SPLAT_UNROLL
  for (int tile = 0; tile < kStack; ++tile) {
    const Rgb<float>& color = pixels[tile].color;
    a.store_pixel(tiles.view, column, tiles.top + tiles.row(tile), {color.r, color.g, color.b},
                  pixels[tile].transmittance);
  }
}

}  // namespace

void blend(Device& device, const BlendArguments& a) {
  constexpr int kStack = FORWARD_ROWS;
  launch(device, blend_kernel<kStack>, TileStack<kStack>::blocks(a.job), kBlendThreads, a);
}

}  // namespace jax_splat
