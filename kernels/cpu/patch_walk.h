// How a task walks its patch's list. The patch's pixels stay in the L1 cache, and a vector lane
// owns a pixel. The list is read once, and each splat goes to the tiles that its mask names.
#pragma once

#include "cpu/lanes.h"
#include "stages/blending.h"

namespace jax_splat {
// As in lanes.h, each vector width keeps its own copy.
namespace {

constexpr int kTiles = kBlocksAcross * kBlocksDown, kVectors = kTilePixels / kLanes;

// Looking for tiles that have stopped costs about as much as blending a splat into them.
constexpr uint32_t kEntriesPerStopCheck = 32;
constexpr uint32_t kPrefetchDistance = 8;

// The tiles that a splat of a coarser list reaches.
SPLAT_CALLED_ON_HOST uint32_t tiles_reached(const Splat& splat, Corner corner, float period) {
  return WrappedReach(splat, corner, period).block_mask(0);
}

// A patch's pixels. `State` is a struct of `Real`s, as Pixel and PixelGradient are.
template <class P, template <class, class> class State>
class PatchWalk {
 public:
  SPLAT_INLINE PatchWalk(const PassArguments& a, uint32_t view, const Patch& patch)
      : viewport(a.job.viewport(view)),
        a_(a),
        view_(view),
        patch_(patch),
        rules_(a.rules()),
        period_(a.job.period<P::kWraps>(view)) {
    for (int pixel = 0; pixel < 2 * kTilePixels; ++pixel) {
      lane_of(columns_[pixel / kLanes], pixel % kLanes) = pixel % kTileWidth;
      lane_of(rows_[pixel / kLanes], pixel % kLanes) = pixel / kTileWidth;
    }
    for (int i = 0; i < kVectors; ++i)
      bits_[i] = by_lane<Bits>([&](int lane) { return 1u << (i * kLanes + lane); });
    if constexpr (P::kHasRays)
      fill(rays_, [&](int column, int row) { return a.ray(view, viewport, column, row); });
  }

  // Sets each pixel to state_at(column, row).
  template <class StateAt>
  SPLAT_INLINE void start(StateAt state_at) {
    fill(pixels_, state_at);
  }

  // Calls take(column, row, state) for each pixel.
  template <class Take>
  SPLAT_INLINE void finish(Take take) {
    for_each_pixel(pixels_, [&](Lanes* fields, int lane, int column, int row) {
      Numbers<kFields> numbers;
      for (int i = 0; i < kFields; ++i) numbers.at[i] = lane_of(fields[i], lane);
      take(column, row, bit_cast<State<P, float>>(numbers));
    });
  }

  // Calls draw(index, record, values, tiles) for each entry that reaches a tile which has not
  // stopped.
  template <class Draw>
  SPLAT_INLINE void for_each_splat(Draw draw) {
    const SplatReader<P> reader(a_, view_);
    const Entry* entries = a_.binned.entries.at(a_.job.batch, view_);
    const Corner corner{viewport.origin.left + patch_.left, viewport.origin.top + patch_.top};
    uint32_t blocks = 0;
    for (int tile = 0; tile < kTiles; ++tile)
      blocks |= block_bit(left_of(tile), top_of(tile), patch_.level);
    uint32_t live = ~stopped_among(~0u), touched = 0;
    for (uint32_t position = patch_.begin; position < patch_.end && live; ++position) {
      const Record& ahead =
          reader.record(entries[min(position + kPrefetchDistance, patch_.end - 1)].index);
      __builtin_prefetch(&ahead.splat), __builtin_prefetch(&ahead.values.slope);
      const Entry entry = entries[position];
      const auto& record = reader.whole(entry.index);
      uint32_t tiles = entry.mask & blocks;
      if (tiles && patch_.level > 0)
        tiles = tiles_reached(record.splat, corner, P::kWraps ? period_ : 0);
      if ((tiles &= live)) draw(entry.index, record, reader.values(entry.index, record), tiles);
      touched |= tiles;
      if (P::Footprint::kOccludes && position % kEntriesPerStopCheck == 0) {
        live &= ~stopped_among(touched);
        touched = 0;
      }
    }
  }

  // Calls blend(pixels, raw alpha, offset) for each vector of pixels in `tiles`.
  template <class AnyRecord, class Blend>
  SPLAT_INLINE void cover(AnyRecord record, uint32_t tiles, Blend blend) {
    for (; tiles; tiles &= tiles - 1) {
      const int tile = __builtin_ctz(tiles);
      const auto splat = P::InTile::of(
          record, {viewport.origin.left + left_of(tile), viewport.origin.top + top_of(tile)},
          period_);
      if (splat.is_hidden()) continue;
      const Lanes* rows = rows_ + top_of(tile) % kAnchorSide / kTileHeight * kVectors;
      for (int i = 0; i < kVectors; ++i) {
        auto at = P::at(splat, columns_[i], rows[i], rays_[P::kHasRays * tile][i], rules_);
        blend(pixels_[tile][i], splat.clipped(exp2(at.log2_alpha), bits_[i]), at);
      }
    }
  }

  const Viewport viewport;

 private:
  static constexpr int kFields = sizeof(State<P, float>) / sizeof(float);

  SPLAT_INLINE int left_of(unsigned tile) const {
    return patch_.left + tile % kBlocksAcross * kTileWidth;
  }
  SPLAT_INLINE int top_of(unsigned tile) const {
    return patch_.top + tile / kBlocksAcross * kTileHeight;
  }

  template <class Array, class ValueAt>
  SPLAT_INLINE void fill(Array& array, ValueAt value_at) {
    for_each_pixel(array, [&](Lanes* fields, int lane, int column, int row) {
      for (const float number : numbers_of(value_at(column, row)).at)
        lane_of(*fields++, lane) = number;
    });
  }

  template <class Array, class Visit>
  SPLAT_INLINE void for_each_pixel(Array& array, Visit visit) {
    for (int tile = 0; tile < kTiles; ++tile) {
      SPLAT_NO_UNROLL
      for (unsigned pixel = 0; pixel < kTilePixels; ++pixel) {
        visit(reinterpret_cast<Lanes*>(&array[tile][pixel / kLanes]), pixel % kLanes,
              left_of(tile) + pixel % kTileWidth, top_of(tile) + pixel / kTileWidth);
      }
    }
  }

  SPLAT_INLINE uint32_t stopped_among(uint32_t tiles) const {
    uint32_t stopped = 0;
    for (; tiles; tiles &= tiles - 1) {
      const int tile = __builtin_ctz(tiles);
      Lanes transmittance = pixels_[tile][0].transmittance;
      for (int i = 1; i < kVectors; ++i)
        transmittance = max(transmittance, pixels_[tile][i].transmittance);
      stopped |= uint32_t{greatest_of(transmittance) <= kMinTransmittance} << tile;
    }
    return stopped;
  }

  const PassArguments& a_;
  const uint32_t view_;
  const Patch patch_;
  const BlendRules rules_;
  const float period_;
  Lanes columns_[2 * kVectors], rows_[2 * kVectors];  // Of an anchor's pixels.
  Bits bits_[kVectors];                               // Of a tile's pixels.
  State<P, Lanes> pixels_[kTiles][kVectors];
  Vector3<Lanes> rays_[P::kHasRays ? kTiles : 1][kVectors] = {};
};

}  // namespace
}  // namespace jax_splat
