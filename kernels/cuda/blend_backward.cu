// The derivative of blending. A warp owns a stack of tiles and walks its splats as forward does.
//
// Each splat needs nine sums over the pixels. Shuffles would take five rounds for each. Instead the
// warp transposes through shared memory, 16 splats at a time: first a lane owns pixels and stores
// what each splat did there, then two lanes own a splat and each sums half of the pixels.
#include "cuda/tile_walk.h"

namespace jax_splat {
namespace {

constexpr int kTransposed = kWarp / 2;

template <int kStack>
struct Storage {
  static constexpr int kPixels = kStack * kTilePixels;

  typename TileWalk<kStack>::Storage walk;
  // The padding moves each row to the next four banks.
  alignas(16) LayerGradient<float> layers[kTransposed][kPixels + 2];
  alignas(16) float d_colors[3][kPixels];
};

// One splat's sums over the upper or the lower half of the pixels.
template <int kStack>
SPLAT_DEVICE MomentSums<float> sum_half(const Storage<kStack>& storage, const TileSplat& splat,
                                        const LayerGradient<float>* layers, int half) {
  constexpr int kRows = TileStack<kStack>::kHeight / 2;
  const auto four = [](const void* address) { return *static_cast<const float4*>(address); };
  MomentSums<float> sums{};
  SPLAT_UNROLL
  for (int i = 0; i < kRows; ++i) {
    const int row = half * kRows + i;
    float g = 0, gu = 0, guu = 0;
    SPLAT_UNROLL
    for (int column = 0; column < kTileWidth; column += 4) {
      const int pixel = row * kTileWidth + column;
      const float4 near = four(layers + pixel), far = four(layers + pixel + 2);
      const float4 red = four(storage.d_colors[0] + pixel),
                   green = four(storage.d_colors[1] + pixel),
                   blue = four(storage.d_colors[2] + pixel);
      const auto add = [&](int step, LayerGradient<float> d, Rgb<float> d_color) {
        const float u = offset_at<float>(splat, column + step, row).u, weighted = d.log_alpha * u;
        g += d.log_alpha, gu += weighted, guu = fused(weighted, u, guu);
        sums.add_color(d.weight, d_color);
      };
      add(0, {near.x, near.y}, {red.x, green.x, blue.x});
      add(1, {near.z, near.w}, {red.y, green.y, blue.y});
      add(2, {far.x, far.y}, {red.z, green.z, blue.z});
      add(3, {far.z, far.w}, {red.w, green.w, blue.w});
    }
    sums.add_row(g, gu, guu, offset_at<float>(splat, 0, row).v);
  }
  return sums;
}

// Joins the two halves so that each lane ends up with its own 16 bytes of `Moments` to add.
SPLAT_DEVICE void add_halves(Moments& to, const MomentSums<float>& sums, int half, bool has_splat) {
  const auto join = [&](float for_upper, float for_lower) {
    return (half ? for_lower : for_upper) +
           __shfl_xor_sync(kAllLanes, half ? for_upper : for_lower, kTransposed);
  };
  const float4 wide{join(sums.total, sums.color.r), join(sums.u, sums.color.g),
                    join(sums.v, sums.color.b), join(sums.uu, 0)};
  const float2 narrow{join(sums.uv, sums.uv), join(sums.vv, sums.vv)};
  if (!has_splat ||
      (is_zero(Vec3{wide.x, wide.y, wide.z}) & is_zero(Vec3{wide.w, narrow.x, narrow.y})))
    return;
  add_to(half ? &to.color.rgb.x : &to.total, wide);
  if (!half) add_to(&to.uv, narrow);
}

template <int kStack>
__global__ void __launch_bounds__(kBlendThreads)
    blend_backward_kernel(const __grid_constant__ BlendBackwardArguments a) {
  __shared__ Storage<kStack> warp_storage[kBlendWarps];
  Storage<kStack>& storage = warp_element(warp_storage);
  const Gathered& gathered = storage.walk.gathered;
  const TileStack<kStack> tiles(a.job, a.drawing);
  if (tiles.patch.begin == tiles.patch.end) return;
  TileWalk<kStack> walk(storage.walk, a.job, a.drawing, tiles);

  PixelGradient<float> pixels[kStack];
  SPLAT_UNROLL
  for (int tile = 0; tile < kStack; ++tile) {
    pixels[tile] =
        a.load_pixel(tiles.view, tiles.left + tiles.column(), tiles.top + tiles.row(tile));
    const int pixel = tile * kTilePixels + lane_id();
    storage.d_colors[0][pixel] = pixels[tile].d_color.r;
    storage.d_colors[1][pixel] = pixels[tile].d_color.g;
    storage.d_colors[2][pixel] = pixels[tile].d_color.b;
  }

  Moments* moments = a.moments[tiles.view];
  while (walk.has_more() && tiles.is_live(pixels)) {
    const int count = walk.gather();
    SPLAT_NO_UNROLL
    for (int first = 0; first < count && tiles.is_live(pixels); first += kTransposed) {
      SPLAT_UNROLL
      for (int step = 0; step < kTransposed; step += kGroup) {
        if (first + step >= count) break;
        gathered.template for_each_in_group<kStack>(
            first + step, [&](int slot, int tile, float raw_alpha, Vec3 rgb) {
              const auto d = pixels[tile].blend(raw_alpha, rgb, a.job.options.max_alpha);
              *reinterpret_cast<float2*>(
                  &storage.layers[slot - first][tile * kTilePixels + lane_id()]) = {d.log_alpha,
                                                                                    d.weight};
            });
      }
      __syncwarp();
      const int own = lane_id() % kTransposed, half = lane_id() / kTransposed;
      const Gathered::Record record = gathered.records[first + own];
      add_halves(moments[gathered.indices[first + own]],
                 sum_half(storage, record.splat, storage.layers[own], half), half,
                 first + own < count);
      __syncwarp();
    }
  }
}

}  // namespace

void blend_backward(Device& device, const BlendBackwardArguments& a) {
  constexpr int kStack = BACKWARD_ROWS;
  if (a.job.count == 0) return;
  launch(device, blend_backward_kernel<kStack>, TileStack<kStack>::blocks(a.job), kBlendThreads, a);
}

}  // namespace jax_splat
