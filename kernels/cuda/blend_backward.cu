// The derivative of blending. A warp owns one or two tiles and walks their splats as forward does.
//
// Each splat needs nine or more sums over the pixels. Shuffles would take five rounds for each.
// Instead the warp transposes through shared memory, 16 or 8 splats at a time: first a lane owns
// pixels and stores what each splat did there, then a lane owns one splat on two rows of pixels.
#include "cuda/tile_walk.h"

namespace jax_splat {
namespace {

constexpr int kRowsPerLane = 2;
// It moves each splat's layers to the next four banks.
constexpr int kLayerPadding = 2;

template <class P>
struct Storage {
  WalkStorage<P> walk;
  alignas(16) LayerGradient<float> layers[kWarp / 2 * (kTilePixels + kLayerPadding)];
  alignas(16) float d_sums[P::kChannels][P::kValues == 3 ? 2 * kTilePixels : kTilePixels];
};

// One splat's sums over two rows. `row` counts from the tiles' top, and `anchor_row` from the
// anchor.
template <class P>
SPLAT_DEVICE MomentSums<P, float> sum_rows(const Storage<P>& storage, const TileSplat& splat,
                                           const LayerGradient<float>* layers, int row,
                                           float anchor_row, BlendRules rules) {
  const auto four = [](const void* address) { return *static_cast<const Quad*>(address); };
  MomentSums<P, float> sums{};
  SPLAT_UNROLL
  for (int down = 0; down < kRowsPerLane; ++down) {
    float g = 0, gu = 0, guu = 0;
    SPLAT_UNROLL
    for (int column = 0; column < kTileWidth; column += 4) {
      const int pixel = (row + down) * kTileWidth + column;
      const Quad pairs[] = {four(layers + pixel), four(layers + pixel + 2)};
      Quad d_quads[P::kChannels];
      SPLAT_UNROLL
      for (int c = 0; c < P::kChannels; ++c) d_quads[c] = four(storage.d_sums[c] + pixel);
      SPLAT_UNROLL
      for (int step = 0; step < 4; ++step) {
        const float* layer = pairs[step / 2].at + step % 2 * 2;
        const auto at = offset_at<float>(splat, column + step, anchor_row + down);
        const float weighted = layer[0] * at.u;
        g += layer[0], gu += weighted, guu = fused(weighted, at.u, guu);
        float d_sums[P::kChannels];
        SPLAT_UNROLL
        for (int c = 0; c < P::kChannels; ++c) d_sums[c] = d_quads[c].at[step];
        sums.add_values(layer[1], at, d_sums, rules);
      }
    }
    sums.add_row(g, gu, guu, offset_at<float>(splat, 0, anchor_row + down).v);
  }
  return sums;
}

// Joins the sums of the lanes that share a splat. The two halves of the warp end up with different
// quads, so that one atomic instruction adds two.
template <int kSplats, class P>
SPLAT_DEVICE void add_sums(const SumWriter<P>& writer, uint32_t index,
                           const MomentSums<P, float>& sums, bool has_splat) {
  using Writer = SumWriter<P>;
  const bool is_second = lane_id() >= kWarp / 2;
  SPLAT_UNROLL
  for (int quad = 0; quad < Writer::kQuads; quad += 2) {
    float joined[4] = {};
    bool is_zero = true;
    SPLAT_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (4 * quad + i >= Writer::kNumbers) break;
      const float first = Writer::number(sums, 4 * quad + i),
                  second = Writer::number(sums, 4 * quad + 4 + i);
      joined[i] = (is_second ? second : first) +
                  __shfl_xor_sync(kAllLanes, is_second ? first : second, kWarp / 2);
      if (kSplats < kWarp / 2) joined[i] += __shfl_xor_sync(kAllLanes, joined[i], kSplats);
      is_zero &= joined[i] == 0;
    }
    Quad* to = writer.quad(index, quad + is_second);
    if (!has_splat || is_zero || lane_id() % (kWarp / 2) >= kSplats || !to) continue;
    Writer::kNumbers - 4 * quad == 1 ? add_to<1>(to->at, joined) : add_to<4>(to->at, joined);
  }
}

template <class P, class Tiles>
SPLAT_DEVICE void blend_tiles(const BlendBackwardArguments& a, const WarpPlace& place, Tiles tiles,
                              Storage<P>& storage) {
  constexpr int kSplats = kWarp * kRowsPerLane / Tiles::kHeight;
  constexpr int kPitch = Tiles::kCount * kTilePixels + kLayerPadding;
  const Gathered<P>& gathered = storage.walk.gathered;
  TileWalk<P, Tiles> walk(storage.walk, a, place, tiles);
  const SumWriter<P> writer(a, place.view);

  PixelGradient<P, float> pixels[Tiles::kCount];
  SPLAT_UNROLL
  for (int tile = 0; tile < Tiles::kCount; ++tile) {
    pixels[tile] = a.load_pixel<P>(place.view, place.viewport, tiles.column(), tiles.row(tile));
    SPLAT_UNROLL
    for (int c = 0; c < P::kChannels; ++c)
      storage.d_sums[c][tile * kTilePixels + lane_id()] = pixels[tile].d_sums[c];
  }

  const int own = lane_id() % kSplats, row = lane_id() / kSplats * kRowsPerLane;
  const float anchor_row = row + tiles.below_anchor();
  while (walk.has_more() && tiles.is_live(pixels)) {
    const int count = walk.gather();
    SPLAT_NO_UNROLL
    for (int first = 0; first < count && tiles.is_live(pixels); first += kSplats) {
      SPLAT_UNROLL
      for (int step = 0; step < kSplats; step += gathered.kGroup) {
        if (first + step >= count) break;
        walk.for_each_in_group(first + step, [&](int i, int tile, float raw_alpha, Offset<float> at,
                                                 const Values<P>& values) {
          storage.layers[(step + i) * kPitch + tile * kTilePixels + lane_id()] =
              pixels[tile].blend(raw_alpha, at, values, a.rules());
        });
      }
      __syncwarp();
      const auto sums = sum_rows(storage, gathered.splat(first + own),
                                 storage.layers + own * kPitch, row, anchor_row, a.rules());
      add_sums<kSplats>(writer, gathered.indices[first + own], sums, first + own < count);
      __syncwarp();
    }
  }
}

template <class P>
__global__ void __launch_bounds__(kBlendThreads, P::kValues <= 4 ? 12 : 6)
    blend_backward_kernel(const __grid_constant__ BlendBackwardArguments a) {
  __shared__ Storage<P> storage[kBlendWarps];
  const WarpPlace place(a);
  if (place.patch.begin == place.patch.end) return;
  Storage<P>& own = warp_element(storage);
  with_tiles<P>(place, [&](auto tiles) { blend_tiles(a, place, tiles, own); });
}

}  // namespace

void blend_backward(Device& device, const BlendBackwardArguments& a) {
  a.with_pass([&](auto pass) {
    launch(device, blend_backward_kernel<decltype(pass)>, blend_blocks(a.job), kBlendThreads, a);
  });
}

}  // namespace jax_splat
