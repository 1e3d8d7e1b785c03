// What the kernels that order lists share.
#pragma once

#include "cuda/device.h"
#include "cuda/warp.h"

namespace jax_splat {

// A segment is sorted in shared memory, 12 bytes an entry. An odd count for each lane keeps the
// scan free of bank conflicts.
constexpr uint32_t kSortThreads = 512, kEntriesPerLane = 7;
constexpr uint32_t kMaxSegmentLength = kSortThreads * kEntriesPerLane;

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
