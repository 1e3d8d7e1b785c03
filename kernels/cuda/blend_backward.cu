// The derivative of blending. A warp owns one or two tiles and walks their splats as forward does.
//
// Each splat needs nine or more sums over the pixels. Shuffles would take five rounds for each.
// Instead the warp transposes through shared memory, 16 or 8 splats at a time: first a lane owns
// pixels and stores what each splat did there, then a lane owns one splat on two rows of pixels.
#include "cuda/tile_walk.h"

namespace jax_splat {
namespace {

// Later than in the forward pass, since here a pixel that a splat misses costs more.
constexpr float kTwoTilesFrom = 4;
constexpr int kRowsPerLane = 2, kLanePixels = kRowsPerLane * kTileWidth;
// It moves each splat's layers to the next four banks.
constexpr int kLayerPadding = 2;

// Pixels are in the order of the lanes that own them.
template <class P>
struct Storage {
  // What a pixel shares: its cotangents, and then its pivot and its ray if it has them.
  static constexpr int kPivot = P::kChannels, kRay = kPivot + P::kHasVariance,
                       kShared = kRay + 3 * P::kHasRays;

  WalkStorage<P> walk;
  alignas(16) LayerGradient<P, float> layers[kWarp / 2 * (kTilePixels + kLayerPadding)];
  alignas(16) float d_sums[kShared][kMostTiles<P> * kTilePixels];
};

// One splat's sums over two rows, the first of which is `anchor_row` from the anchor.
// `d_quad(channel, pixel)` gives what four of their pixels share.
template <class Tiles, class P, class DQuad>
SPLAT_DEVICE MomentSums<P, float> sum_rows(const Drawable<P>& drawable,
                                           const LayerGradient<P, float>* layers, float anchor_row,
                                           DQuad d_quad, BlendRules rules) {
  const auto four = [](const void* address) { return *static_cast<const Quad*>(address); };
  const auto& splat = drawable.splat;
  using Shared = Storage<P>;
  constexpr bool kIsPlainTraced = P::kIsTraced && !P::kHasRays;
  MomentSums<P, float> sums{};
  SPLAT_UNROLL
  for (int down = 0; down < kRowsPerLane; ++down) {
    float g = 0, gu = 0, guu = 0;
    OnlyIf<kIsPlainTraced, PlainRowSums<typename P::Footprint>> plain{};
    SPLAT_UNROLL
    for (int first = 0; first < kTileWidth; first += 4) {
      const int pixel = down * kTileWidth + first;
      const Quad pairs[] = {four(layers + pixel), four(layers + pixel + 2)};
      Quad d_quads[Shared::kShared];
      SPLAT_UNROLL
      for (int c = 0; c < Shared::kShared; ++c) d_quads[c] = d_quad(c, pixel);
      SPLAT_UNROLL
      for (int i = 0; i < 4; ++i) {
        const LayerGradient<P, float> d{pairs[i / 2].at[i % 2 * 2], pairs[i / 2].at[i % 2 * 2 + 1]};
        const int column =
            (first + i) / Tiles::kCount + (first + i) % Tiles::kCount * Tiles::kRowLanes;
        float shared[Shared::kRay + 3] = {};
        SPLAT_UNROLL
        for (int c = 0; c < Shared::kShared; ++c) shared[c] = d_quads[c].at[i];
        const float* ray = shared + Shared::kRay;
        auto at = P::at(splat, static_cast<float>(column), anchor_row + down,
                        Vec3{ray[0], ray[1], ray[2]}, rules);
        at.pivot = shared[Shared::kPivot];
        const float weighted = d.log_alpha * at.u;
        g += d.log_alpha, gu += weighted, guu = fma(weighted, at.u, guu);
        sums.add(d, at, splat.whitening, drawable.values, shared, rules);
        if constexpr (kIsPlainTraced) plain.add(d.log_alpha, at);
      }
    }
    if constexpr (kIsPlainTraced) plain.add_to(sums.shape, sums.trace);
    if constexpr (!P::kIsTraced) sums.add_row(g, gu, guu, splat.v_at(anchor_row + down));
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

// Adds the sums as floats, or for the first deterministic walk raises their bounds.
template <int kSplats, bool kIsBounding, class P>
SPLAT_DEVICE void add_sums(const SumWriter<P>& writer, uint32_t index,
                           const MomentSums<P, float>& sums, bool has_splat) {
  join_sums<kSplats>(sums, [&](int quad, bool is_second, const float (&joined)[4], bool is_zero) {
    Quad* to = writer.quad(index, quad + is_second);
    if (!has_splat || is_zero || lane_id() % (kWarp / 2) >= kSplats || !to) return;
    if constexpr (kIsBounding) {
      const auto bound = [&](int i) {
        return min(magnitude_bits(joined[i]), magnitude_bits(INFINITY));
      };
      raise_to(IntegerSums::bound_of(to->at), {bound(0), bound(1), bound(2), bound(3)});
    } else {
      SumWriter<P>::kNumbers - 4 * quad == 1 ? add_to<1>(to->at, joined)
                                             : add_to<4>(to->at, joined);
    }
  });
}

// Integer atomics take one number each. So the sums are transposed again, through `staged`, until
// neighbouring lanes hold neighbouring numbers and an instruction touches few memory sectors.
template <int kSplats, class P>
SPLAT_DEVICE void add_as_integers(const BlendBackwardArguments& a, const SumWriter<P>& writer,
                                  const uint32_t* indices, int count,
                                  const MomentSums<P, float>& sums, Quad* staged) {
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
  const Viewport viewport = a.job.viewport(place.view);
  TileWalk<P, Tiles> walk(storage.walk, a, place, viewport.origin, tiles);
  const SumWriter<P> writer(a, place.view);

  PixelGradient<P, float> pixels[Tiles::kCount];
  SPLAT_UNROLL
  for (int i = 0; i < Tiles::kCount; ++i) {
    pixels[i] = a.load_pixel<P>(place.view, viewport, tiles.left + tiles.column(i),
                                tiles.top + tiles.row());
    SPLAT_UNROLL
    for (int c = 0; c < P::kChannels; ++c)
      storage.d_sums[c][Tiles::kCount * lane_id() + i] = pixels[i].d_sums[c];
    if constexpr (P::kHasVariance) storage.d_sums[storage.kPivot][lane_id()] = pixels[i].pivot;
  }
  SPLAT_UNROLL
  for (int c = storage.kRay; c < storage.kShared; ++c)
    storage.d_sums[c][lane_id()] = numbers_of(walk.ray).at[c - storage.kRay];

  const int own = lane_id() % kSplats, first_pixel = lane_id() / kSplats * kLanePixels;
  const float anchor_row = first_pixel / kTileWidth + tiles.below_anchor();
  const auto load_d = [&](int c, int pixel) {
    return *reinterpret_cast<const Quad*>(storage.d_sums[c] + first_pixel + pixel);
  };
  // Shared memory is the scarcest thing here, so cotangents stay in registers where those suffice.
  constexpr bool kHolds = P::kValues == 3 && !P::kIsProbed && !P::kIsTraced && !kIsDeterministic;
  Quad held[3][kLanePixels / 4];
  __syncwarp();
  SPLAT_UNROLL
  for (int i = 0; kHolds && i < 3 * kLanePixels; i += 4)
    held[i / kLanePixels][i % kLanePixels / 4] = load_d(i / kLanePixels, i % kLanePixels);
  const auto d_quad = [&](int c, int pixel) {
    return kHolds ? held[c % 3][pixel / 4] : load_d(c, pixel);
  };

  struct alignas(Tiles::kCount * sizeof(LayerGradient<P, float>)) LaneLayers {
    LayerGradient<P, float> at[Tiles::kCount];
  };
  const auto blend_gathered = [&](int count, BlendRules rules) {
    SPLAT_NO_UNROLL
    for (int first = 0; first < count && (first == 0 || tiles.live_lanes(pixels));
         first += kSplats) {
      SPLAT_UNROLL
      for (int step = 0; step < kSplats; step += gathered.kGroup) {
        if (step > 0 && first + step >= count) break;
        walk.for_each_in_group(
            first + step, [&](int slot, auto alphas, auto offsets, const Values<P>& values) {
              LaneLayers layers;
              SPLAT_UNROLL
              for (int i = 0; i < Tiles::kCount; ++i)
                layers.at[i] = pixels[i].blend(alphas[i], offsets[i], values, rules);
              reinterpret_cast<LaneLayers*>(storage.layers + (step + slot) * kPitch)[lane_id()] =
                  layers;
            });
      }
      __syncwarp();
      const auto sums =
          sum_rows<Tiles>(gathered.get(first + own), storage.layers + own * kPitch + first_pixel,
                          anchor_row, d_quad, rules);
      if (kIsDeterministic && a.accumulation == Accumulation::kIntegers) {
        add_as_integers<kSplats>(a, writer, gathered.indices + first, count - first, sums,
                                 reinterpret_cast<Quad*>(storage.layers));
      } else {
        add_sums<kSplats, kIsDeterministic>(writer, gathered.indices[first + own], sums,
                                            first + own < count);
      }
      __syncwarp();
    }
  };
  while (walk.next(tiles.live_lanes(pixels), blend_gathered)) {
  }
  a.store_pixel(place.view, a.job.viewport(place.view), tiles.left + tiles.column(0),
                tiles.top + tiles.row(), pixels[0]);
}

// One kernel makes both deterministic walks, so that they round their terms alike.
template <class P, bool kIsDeterministic>
__global__ void __launch_bounds__(kBlendThreads, P::kValues <= 4 && !P::kMayFollowRays ? 4 : 3)
    blend_backward_kernel(const __grid_constant__ BlendBackwardArguments a) {
  await_previous_kernel();
  __shared__ Storage<P> storage[kBlendWarps];
  const WarpPlace place(a);
  if (place.patch.begin == place.patch.end) return;
  Storage<P>& own = warp_element(storage);
  const auto run = [&](auto tiles) { blend_tiles<kIsDeterministic>(a, place, tiles, own); };
  // A traced pixel costs so much that a second tile loses more than it shares.
  if constexpr (P::kIsTraced) {
    run(TileStack<1>(place));
  } else {
    with_tiles<P>(place, kTwoTilesFrom, run);
  }
}

}  // namespace

void blend_backward(Device& device, const BlendBackwardArguments& a) {
  const auto run = [&](auto pass) {
    using P = decltype(pass);
    launch(device,
           a.accumulation == Accumulation::kFloats ? blend_backward_kernel<P, false>
                                                   : blend_backward_kernel<P, true>,
           blend_blocks(a.job), kBlendThreads, a);
  };
  if (a.is_probed || !a.with_quick_traced_pass(run)) a.with_backward_pass(run);
}

}  // namespace jax_splat
