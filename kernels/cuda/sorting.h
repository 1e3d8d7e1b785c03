// What the kernels that order lists share.
#pragma once

#include "cuda/device.h"
#include "cuda/warp.h"
#include "stages/lists.h"

namespace jax_splat {

// A segment is sorted in shared memory, 12 bytes an entry. An odd count for each lane keeps the
// scan free of bank conflicts.
constexpr uint32_t kSortThreads = 512, kEntriesPerLane = 7;
constexpr uint32_t kMaxSegmentLength = kSortThreads * kEntriesPerLane;

// Much of a block's work does not depend on its segment's length, so short lists get small blocks.
constexpr uint32_t kShortSortThreads = 128, kMaxShortLength = kShortSortThreads * kEntriesPerLane;

// One view's counters. Atomics on one address wait for each other, so a cell has several, and each
// holds a part of its list.
class CellCounters {
 public:
  static constexpr uint32_t kMostCopies = 4;

  SPLAT_DEVICE CellCounters(const BinArguments& a, uint32_t view)
      : copies(min<uint32_t>(counters_per_cell(a.job.count) / kCounterStride, kMostCopies)),
        first_(a.scratch.counters[view]),
        per_copy_(a.job.patches() * kCounterStride) {}

  SPLAT_DEVICE uint32_t& at(uint32_t copy, uint32_t cell) const {
    return first_[copy * per_copy_ + cell * kCounterStride];
  }

  // Once the lists are written.
  SPLAT_DEVICE uint32_t end_of(uint32_t cell) const { return at(copies - 1, cell); }

  // How many entries have been given a place. It lies between two counters.
  SPLAT_DEVICE uint32_t& placed() const { return first_[1]; }

  const uint32_t copies;

 private:
  uint32_t* const first_;
  const uint32_t per_copy_;
};

SPLAT_DEVICE Segment& short_list(const BinArguments& a, uint32_t index) {
  return a.scratch.lists[a.job.views * a.job.patches() - 1 - index];
}

// Cuts each long list into segments that can be sorted apart, and queues those.
void split_long_lists(Device& device, const BinArguments& arguments);

// The last of `size` (a power of two) rising values that is at most `value`, or else the first.
template <class T>
SPLAT_DEVICE uint32_t last_at_most(const T* values, uint32_t size, T value) {
  uint32_t found = 0;
  SPLAT_UNROLL
  for (uint32_t step = size / 2; step > 0; step /= 2) {
    if (values[found + step] <= value) found += step;
  }
  return found;
}

// A bitonic network for any length, run by a whole block, with a barrier before and after.
SPLAT_DEVICE void sorting_network(SortKey* keys, uint32_t length) {
  __syncthreads();
  for (uint32_t half = 1; half < length; half *= 2) {
    for (uint32_t distance = half; distance > 0; distance /= 2) {
      for (uint32_t pair = threadIdx.x;; pair += blockDim.x) {
        const uint32_t low = 2 * pair - (pair & (distance - 1));
        if (low >= length) break;
        // Mirroring the first step makes every swap rise, so items past the end can be left out.
        const uint32_t high = low ^ (distance == half ? 2 * half - 1 : distance);
        if (high >= length) continue;
        const SortKey first = keys[low], second = keys[high];
        if (first > second) keys[low] = second, keys[high] = first;
      }
      __syncthreads();
    }
  }
}

}  // namespace jax_splat
