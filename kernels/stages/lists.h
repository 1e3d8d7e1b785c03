// The steps of binning that both platforms share.
#pragma once

#include "footprints/reach.h"
#include "stages/arrays.h"

namespace jax_splat {

// A long list is split into segments of at least this many entries on average.
constexpr int64_t kMinSegmentLength = 1024;

// CUDA gives each cell's counter a memory sector of its own, so that atomics spread over the cache.
constexpr int kCounterStride = 8;

// The CPU counts each slice of the scene into its own table, and so needs no atomics.
SPLAT_INLINE int64_t slice_count(int64_t count) { return clamp<int64_t>(count / 4096, 1, 64); }

SPLAT_INLINE int64_t counters_per_cell(int64_t count) {
  return max<int64_t>(kCounterStride, slice_count(count));
}

inline int64_t max_segments(const Job& job) {
  return job.views * (job.patches() + job.capacity / kMinSegmentLength);
}

// The finest cells whose lists fit. The coarsest always do, since capacity ≥ count.
SPLAT_INLINE int choose_level(const Counts& counts, uint32_t capacity) {
  int level = 0;
  while (level < kLevels - 1 && counts.entries[level] > capacity) ++level;
  return level;
}

SPLAT_INLINE void store_stats(const Stats& stats, uint32_t view, const Counts& counts) {
  *stats.visible[view] = counts.visible;
  *stats.invalid[view] = counts.invalid;
  *stats.wanted_capacity[view] = min<unsigned long long>(counts.entries[0], INT32_MAX);
}

// `end_of(cell)` is where a cell's list ends.
template <class EndOf>
SPLAT_INLINE Patch make_patch(ImageSize grid, uint32_t index, int level, const Counts& counts,
                              const uint32_t* starts, EndOf end_of) {
  const float splat_size = static_cast<float>(counts.entries[0]) / max(counts.visible, 1u);
  const uint32_t columns = cells_of(grid, 0).columns, x = index % columns, y = index / columns;
  const uint32_t cell = (y >> level) * cells_of(grid, level).columns + (x >> level);
  return {static_cast<uint16_t>(x * kPatchSide),
          static_cast<uint16_t>(y * kPatchSide),
          starts[cell],
          end_of(cell),
          static_cast<uint16_t>(level),
          static_cast<uint16_t>(min(Patch::kSizeSteps * splat_size, 65535.0f))};
}

// Whether a patch is the first of its cell, and so stands for it.
SPLAT_INLINE bool starts_cell(const Patch& patch) {
  return (patch.left | patch.top) % (kPatchSide << patch.level) == 0;
}

// Turns a cell's sorted keys into entries.
class EntryMaker {
 public:
  SPLAT_INLINE EntryMaker(const Job& job, const Binned& binned, uint32_t view, const Patch& cell)
      : records_(binned.records[view]),
        corner_(job.viewport(view).origin),
        level_(cell.level),
        period_(job.period(view)) {
    corner_ = {corner_.left + cell.left, corner_.top + cell.top};
  }

  SPLAT_INLINE const Record& record(SortKey key) const {
    return records_[static_cast<uint32_t>(key)];
  }

  SPLAT_INLINE Entry operator()(SortKey key, const Splat& splat) const {
    return {static_cast<uint32_t>(key), WrappedReach(splat, corner_, period_).block_mask(level_)};
  }

 private:
  const Record* records_;
  Corner corner_;
  int level_;
  float period_;
};

// Patches are ordered by a class of list length: four classes to a doubling, longest first.
constexpr int kLengthClasses = 128;

SPLAT_INLINE int length_class(const Patch& patch) {
  const uint32_t bits = bit_cast<uint32_t>(static_cast<float>(patch.end - patch.begin + 1));
  return kLengthClasses - 1 - ((bits - bit_cast<uint32_t>(1.0f)) >> 21);
}

}  // namespace jax_splat
