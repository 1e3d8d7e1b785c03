// The steps of binning that both platforms share.
#pragma once

#include "common/arrays.h"

namespace jax_splat {

// The finest cells whose lists fit. The coarsest always do, since capacity ≥ count.
SPLAT_INLINE int choose_level(const Tally& tally, uint32_t capacity) {
  int level = 0;
  while (level < kLevels - 1 && tally.entries[level] > capacity) ++level;
  return level;
}

SPLAT_INLINE void store_stats(const Stats& stats, uint32_t view, const Tally& tally) {
  *stats.visible[view] = tally.visible;
  *stats.invalid[view] = tally.invalid;
  *stats.wanted_capacity[view] = lesser<unsigned long long>(tally.entries[0], INT32_MAX);
}

SPLAT_INLINE Patch make_patch(ImageSize size, uint32_t index, int level, const uint32_t* starts) {
  const uint32_t columns = cells_of(size, 0).columns, x = index % columns, y = index / columns;
  const uint32_t cell = (y >> level) * cells_of(size, level).columns + (x >> level);
  return {static_cast<uint16_t>(x * kPatchSide), static_cast<uint16_t>(y * kPatchSide),
          starts[cell], starts[cell + 1], level};
}

// Patches are ordered by a class of list length: four classes to a doubling, longest first.
constexpr int kLengthClasses = 128;

SPLAT_INLINE int length_class(const Patch& patch) {
  const uint32_t bits = same_bits<uint32_t>(static_cast<float>(patch.end - patch.begin + 1));
  return kLengthClasses - 1 - ((bits - same_bits<uint32_t>(1.0f)) >> 21);
}

}  // namespace jax_splat
