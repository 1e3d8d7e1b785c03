// Sorting. A task owns one cell's list. Lists arrive in the order of the indices, so any stable
// sort by depth also breaks ties rightly.
#include <utility>

#include "cpu/device.h"

namespace jax_splat {
namespace {

// Below this, clearing a radix sort's counters costs more than the sort.
constexpr uint32_t kMinRadixLength = 48;
constexpr int kDigitBits = 8, kDigits = 1 << kDigitBits;

struct List {
  uint32_t* keys;
  Entry* entries;
};

void insertion_sort(List from, List to, uint32_t length) {
  for (uint32_t i = 0; i < length; ++i) {
    uint32_t place = i;
    for (; place > 0 && to.keys[place - 1] > from.keys[i]; --place) {
      to.keys[place] = to.keys[place - 1];
      to.entries[place] = to.entries[place - 1];
    }
    to.keys[place] = from.keys[i];
    to.entries[place] = from.entries[i];
  }
}

// Depths in one cell are close, so sorting their distance from the least saves a pass or two.
void radix_sort(List from, List to, uint32_t length) {
  Entry* const sorted = to.entries;
  uint32_t least = UINT32_MAX, most = 0;
  for (uint32_t i = 0; i < length; ++i) {
    least = lesser(least, from.keys[i]);
    most = greater(most, from.keys[i]);
  }
  for (int shift = 0; shift < 32 && (most - least) >> shift; shift += kDigitBits) {
    const auto digit = [&](uint32_t key) { return ((key - least) >> shift) % kDigits; };
    uint32_t next[kDigits + 1] = {};
    for (uint32_t i = 0; i < length; ++i) ++next[digit(from.keys[i]) + 1];
    for (int i = 0; i < kDigits; ++i) next[i + 1] += next[i];
    for (uint32_t i = 0; i < length; ++i) {
      const uint32_t place = next[digit(from.keys[i])]++;
      to.keys[place] = from.keys[i];
      to.entries[place] = from.entries[i];
    }
    std::swap(from, to);
  }
  if (from.entries != sorted) memcpy(sorted, from.entries, length * sizeof(Entry));
}

}  // namespace

void sort(Device& device, const BinArguments& a) {
  parallel_for(device, int64_t{a.job.views} * cells_of(a.job.size, 0).count(), [&](int64_t item) {
    const uint32_t view = item % a.job.views;
    const Patch patch = a.drawing.patches[view][item / a.job.views];
    // A cell's first patch stands for it.
    if ((patch.left | patch.top) % (kPatchSide << patch.level) != 0) return;
    const List from{a.scratch.unsorted_keys[view] + patch.begin,
                    a.scratch.unsorted_entries[view] + patch.begin};
    const List to{a.scratch.sorted_keys[view] + patch.begin, a.drawing.entries[view] + patch.begin};
    const uint32_t length = patch.end - patch.begin;
    (length < kMinRadixLength ? insertion_sort : radix_sort)(from, to, length);
  });
}

}  // namespace jax_splat
