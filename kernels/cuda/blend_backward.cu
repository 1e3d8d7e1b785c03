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
  alignas(16) LayerGradient<P, float> layers[kWarp / 2 * (kTilePixels + kLayerPadding)];
  alignas(16) float d_sums[P::kChannels][P::kValues == 3 ? 2 * kTilePixels : kTilePixels];
};

// One splat's sums over two rows. `row` counts from the tiles' top, and `anchor_row` from the
// anchor.
template <class P>
SPLAT_DEVICE MomentSums<P, float> sum_rows(const Storage<P>& storage, const Drawable<P>& drawable,
                                           const LayerGradient<P, float>* layers, int row,
                                           float anchor_row, BlendRules rules) {
  const auto four = [](const void* address) { return *static_cast<const Quad*>(address); };
  const auto& splat = drawable.splat;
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
        const auto at = splat.template offset_at<float>(column + step, anchor_row + down);
        const float weighted = layer[0] * at.u;
        g += layer[0], gu += weighted, guu = fma(weighted, at.u, guu);
        float d_sums[P::kChannels];
        SPLAT_UNROLL
        for (int c = 0; c < P::kChannels; ++c) d_sums[c] = d_quads[c].at[step];
        sums.add_values({layer[0], layer[1]}, at, d_sums, rules);
        sums.add_absolute({layer[0], layer[1]}, at, splat.whitening, drawable.values, d_sums,
                          rules);
      }
    }
    sums.add_row(g, gu, guu, splat.template offset_at<float>(0, anchor_row + down).v);
  }
  return sums;
}

// Joins the sums of the lanes that share a splat, and calls take(quad, is_second, numbers,
// is_zero) for every other quad. The second half of the warp gets the numbers of the next quad, so
// that one atomic instruction adds two.
template <int kSplats, class P, class Take>
SPLAT_DEVICE void join_sums(const MomentSums<P, float>& sums, Take take) {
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
    take(quad, is_second, joined, is_zero);
  }
}

template <int kSplats, class P>
SPLAT_DEVICE void add_sums(const SumWriter<P>& writer, uint32_t index,
                           const MomentSums<P, float>& sums, bool has_splat) {
  join_sums<kSplats>(sums, [&](int quad, bool is_second, const float (&joined)[4], bool is_zero) {
    Quad* to = writer.quad(index, quad + is_second);
    if (!has_splat || is_zero || lane_id() % (kWarp / 2) >= kSplats || !to) return;
    SumWriter<P>::kNumbers - 4 * quad == 1 ? add_to<1>(to->at, joined) : add_to<4>(to->at, joined);
  });
}

// Integer atomics take one number each. So the sums are transposed again, through `staged`, until
// neighbouring lanes hold neighbouring numbers and an instruction touches few memory sectors.
template <int kSplats, class P>
SPLAT_DEVICE void add_sums_deterministically(const BlendBackwardArguments& a,
                                             const SumWriter<P>& writer, const uint32_t* indices,
                                             int count, const MomentSums<P, float>& sums,
                                             Quad* staged) {
  constexpr int kQuads = SumWriter<P>::kQuads, kNumbers = SumWriter<P>::kNumbers;
  constexpr int kRounds = divide_up(kSplats * kNumbers, kWarp);
  static_assert(kSplats * kQuads * sizeof(Quad) <= sizeof(Storage<P>::layers));
  __syncwarp();
  join_sums<kSplats>(sums, [&](int quad, bool is_second, const float (&joined)[4], bool) {
    const int splat = lane_id() % (kWarp / 2);
    if (splat < kSplats && quad + is_second < kQuads)
      staged[splat * kQuads + quad + is_second] = {joined[0], joined[1], joined[2], joined[3]};
  });
  __syncwarp();

  float terms[kRounds];  // Zero where there is nothing to add.
  float* targets[kRounds];
  SPLAT_UNROLL
  for (int i = 0; i < kRounds; ++i) {
    const uint32_t item = i * kWarp + lane_id(), number = item % kNumbers;
    const int splat = min<uint32_t>(item / kNumbers, kSplats - 1);
    Quad* quad = writer.quad(indices[splat], number / 4);
    const bool is_wanted = item < kSplats * kNumbers && splat < count && quad;
    const float term = reinterpret_cast<const float*>(staged + splat * kQuads)[number];
    terms[i] = is_wanted ? term : 0;
    targets[i] = reinterpret_cast<float*>(quad) + number % 4;
  }

  if (a.accumulation == Accumulation::kBounds) {
    SPLAT_UNROLL
    for (int i = 0; i < kRounds; ++i) {
      if (terms[i] != 0) atomicMax(IntegerSums::bound_of(targets[i]), magnitude_bits(terms[i]));
    }
    return;
  }
  // All loads come first, since none may move past an atomic.
  uint32_t bounds[kRounds];
  SPLAT_UNROLL
  for (int i = 0; i < kRounds; ++i)
    bounds[i] = terms[i] != 0 ? *IntegerSums::bound_of(targets[i]) : 0;
  SPLAT_UNROLL
  for (int i = 0; i < kRounds; ++i) {
    const auto integer = FixedPoint(bounds[i], a.integer_sums.bits).encode(terms[i]);
    if (terms[i] != 0) atomicAdd(a.integer_sums.integer_of(targets[i]), integer);
  }
}

template <bool kIsDeterministic, class P, class Tiles>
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
      const auto sums = sum_rows(storage, gathered.without_tail(first + own),
                                 storage.layers + own * kPitch, row, anchor_row, a.rules());
      if constexpr (kIsDeterministic) {
        add_sums_deterministically<kSplats>(a, writer, gathered.indices + first, count - first,
                                            sums, reinterpret_cast<Quad*>(storage.layers));
      } else {
        add_sums<kSplats>(writer, gathered.indices[first + own], sums, first + own < count);
      }
      __syncwarp();
    }
  }
}

template <class P>
constexpr int kResidentBlocks = P::kValues <= 4 ? 12 : 6;

template <class P, bool kIsDeterministic>
SPLAT_DEVICE void blend_own_tiles(const BlendBackwardArguments& a) {
  __shared__ Storage<P> storage[kBlendWarps];
  const WarpPlace place(a);
  if (place.patch.begin == place.patch.end) return;
  Storage<P>& own = warp_element(storage);
  with_tiles<P>(place, [&](auto tiles) { blend_tiles<kIsDeterministic>(a, place, tiles, own); });
}

template <class P>
__global__ void __launch_bounds__(kBlendThreads, kResidentBlocks<P>)
    blend_backward_kernel(const __grid_constant__ BlendBackwardArguments a) {
  blend_own_tiles<P, false>(a);
}

// One kernel makes both walks, so that they round their terms alike.
template <class P>
__global__ void __launch_bounds__(kBlendThreads, kResidentBlocks<P>)
    deterministic_backward_kernel(const __grid_constant__ BlendBackwardArguments a) {
  blend_own_tiles<P, true>(a);
}

}  // namespace

void blend_backward(Device& device, const BlendBackwardArguments& a) {
  a.with_backward_pass([&](auto pass) {
    using P = decltype(pass);
    launch(device,
           a.accumulation == Accumulation::kFloats ? blend_backward_kernel<P>
                                                   : deterministic_backward_kernel<P>,
           blend_blocks(a.job), kBlendThreads, a);
  });
}

}  // namespace jax_splat
