// Sorting. A task owns one cell's list. Lists arrive in the order of the indices, so any stable
// sort by depth also breaks ties rightly.
#include <algorithm>

#include "cpu/device.h"
#include "stages/lists.h"

namespace jax_splat {
namespace {

// Below this, clearing a radix sort's counters costs more than the sort.
constexpr uint32_t kMinRadixLength = 48;
constexpr int kDigitBits = 8, kDigits = 1 << kDigitBits;
constexpr uint32_t kPrefetchDistance = 8;

// Returns whichever of the two buffers holds the result. Depths in one cell are close, so sorting
// their distance from the least saves a pass or two.
const SortKey* sorted(SortKey* keys, SortKey* spare, uint32_t length) {
  if (length < kMinRadixLength) return std::sort(keys, keys + length), keys;
  uint32_t least = UINT32_MAX, most = 0;
  for (uint32_t i = 0; i < length; ++i) {
    least = min(least, depth_of(keys[i]));
    most = max(most, depth_of(keys[i]));
  }
  for (int shift = 0; shift < 32 && (most - least) >> shift; shift += kDigitBits) {
    const auto digit = [&](SortKey key) { return ((depth_of(key) - least) >> shift) % kDigits; };
    uint32_t next[kDigits + 1] = {};
    for (uint32_t i = 0; i < length; ++i) ++next[digit(keys[i]) + 1];
    for (int i = 0; i < kDigits; ++i) next[i + 1] += next[i];
    for (uint32_t i = 0; i < length; ++i) spare[next[digit(keys[i])]++] = keys[i];
    std::swap(keys, spare);
  }
  return keys;
}

}  // namespace

void sort(Device& device, const BinArguments& a) {
  parallel_for(device, int64_t{a.job.views} * a.job.patches(), [&](int64_t item) {
    const uint32_t view = a.job.first_view + item % a.job.views;
    const Patch patch = a.binned.patches[view][item / a.job.views];
    if (!starts_cell(patch)) return;
    const uint32_t length = patch.end - patch.begin;
    Entry* entries = a.binned.entries[view] + patch.begin;
    const SortKey* keys =
        sorted(a.scratch.keys[view] + patch.begin, reinterpret_cast<SortKey*>(entries), length);
    const EntryMaker make_entry(a.job, a.binned, view, patch);
    for (uint32_t i = 0; i < length; ++i) {
      __builtin_prefetch(&make_entry.record(keys[min(i + kPrefetchDistance, length - 1)]));
      entries[i] = make_entry(keys[i], make_entry.record(keys[i]).splat);
    }
  });
}

}  // namespace jax_splat
