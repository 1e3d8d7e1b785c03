// Sorts each segment by depth, then index. A block owns a segment and a lane a few of its entries.
//
// A histogram of the depths estimates each entry's place. That puts about one entry in each of as
// many buckets as there are entries, and comparing an entry with the rest of its bucket settles the
// order. It takes a quarter of the shared-memory accesses of a radix or merge sort. Where the
// estimate fails, as with many equal depths, a sorting network takes over.
#include <cub/block/block_scan.cuh>

#include "common/plan.h"
#include "cuda/sorting.h"

namespace jax_splat {
namespace {

constexpr uint32_t kBins = 256;
static_assert(kBins <= kSortThreads);

// Comparing within a bucket of this size costs about as much as the network.
constexpr uint32_t kMaxBucket = 256;

using Scan = cub::BlockScan<uint32_t, kSortThreads, cub::BLOCK_SCAN_WARP_SCANS>;

struct Shared {
  Entry entries[kMaxSegmentLength];
  union {
    uint32_t buckets[kMaxSegmentLength + 1];  // First their sizes, then where they begin.
    uint32_t keys[kMaxSegmentLength];
  };
  uint32_t bins[kBins];  // First their sizes, then `begin << 16 | size`.
  uint32_t greatest_key, least_key_inverted;
  Scan::TempStorage scan;
};

SPLAT_DEVICE void sort_by_network(uint32_t* keys, Entry* entries, uint32_t length) {
  sorting_network(length, [&](uint32_t low, uint32_t high) {
    const uint32_t low_key = keys[low], high_key = keys[high];
    const Entry low_entry = entries[low], high_entry = entries[high];
    if (full_key(low_key, low_entry.index) < full_key(high_key, high_entry.index)) return;
    keys[low] = high_key, keys[high] = low_key;
    entries[low] = high_entry, entries[high] = low_entry;
  });
}

// Calls visit(slot, position) for this lane's share of a segment.
template <class Visit>
SPLAT_DEVICE void for_each_own(uint32_t length, Visit visit) {
  SPLAT_UNROLL
  for (uint32_t slot = 0; slot < kEntriesPerLane; ++slot) {
    const uint32_t position = slot * kSortThreads + threadIdx.x;
    if (position >= length) break;
    visit(slot, position);
  }
}

// Gives each key a bucket below `length`. A greater key never gets a lesser bucket.
SPLAT_DEVICE void estimate_places(Shared& shared, const uint32_t (&keys)[kEntriesPerLane],
                                  uint32_t length, uint32_t (&buckets)[kEntriesPerLane]) {
  uint32_t greatest = 0, least_inverted = 0;
  for_each_own(length, [&](uint32_t slot, uint32_t) {
    greatest = greater(greatest, keys[slot]);
    least_inverted = greater(least_inverted, ~keys[slot]);
  });
  greatest = warp_max(greatest), least_inverted = warp_max(least_inverted);
  if (lane_id() == 0) {
    atomicMax(&shared.greatest_key, greatest);
    atomicMax(&shared.least_key_inverted, least_inverted);
  }
  __syncthreads();

  // Keys are stretched to fill 32 bits: the top 8 name a bin, and the rest a place inside it.
  const uint32_t least = ~shared.least_key_inverted;
  const uint32_t stretch = UINT32_MAX / greater(shared.greatest_key - least, 1u);
  for_each_own(length, [&](uint32_t slot, uint32_t) {
    buckets[slot] = (keys[slot] - least) * stretch;
    atomicAdd(&shared.bins[buckets[slot] >> 24], 1);
  });
  __syncthreads();

  const uint32_t size = threadIdx.x < kBins ? shared.bins[threadIdx.x] : 0;
  uint32_t begin;
  Scan(shared.scan).ExclusiveSum(size, begin);
  if (threadIdx.x < kBins) shared.bins[threadIdx.x] = begin << 16 | size;
  __syncthreads();

  for_each_own(length, [&](uint32_t slot, uint32_t) {
    const uint32_t bin = shared.bins[buckets[slot] >> 24];
    buckets[slot] = (bin >> 16) + __umulhi(buckets[slot] << 8, bin & 0xffff);
  });
}

// Turns the buckets' sizes into where they begin. True if a bucket is too large.
SPLAT_DEVICE bool place_buckets(Shared& shared) {
  uint32_t* own = shared.buckets + threadIdx.x * kEntriesPerLane;
  uint32_t sizes[kEntriesPerLane], total = 0, largest = 0;
  SPLAT_UNROLL
  for (uint32_t i = 0; i < kEntriesPerLane; ++i) {
    sizes[i] = own[i];
    total += sizes[i];
    largest = greater(largest, sizes[i]);
  }
  uint32_t begin;
  Scan(shared.scan).ExclusiveSum(total, begin);
  SPLAT_UNROLL
  for (uint32_t i = 0; i < kEntriesPerLane; ++i) own[i] = begin, begin += sizes[i];
  if (threadIdx.x == kSortThreads - 1) own[kEntriesPerLane] = begin;
  return __syncthreads_or(largest > kMaxBucket);
}

// Leaves the sorted entries in `shared.entries`.
SPLAT_DEVICE void sort_in_shared(Shared& shared, const uint32_t* from_keys,
                                 const Entry* from_entries, uint32_t length) {
  uint32_t keys[kEntriesPerLane], places[kEntriesPerLane], bounds[kEntriesPerLane];
  Entry entries[kEntriesPerLane];
  for_each_own(length, [&](uint32_t slot, uint32_t position) {
    keys[slot] = from_keys[position], entries[slot] = from_entries[position];
  });
  for_each_own(kMaxSegmentLength, [&](uint32_t, uint32_t i) { shared.buckets[i] = 0; });
  if (threadIdx.x < kBins) shared.bins[threadIdx.x] = 0;
  if (threadIdx.x == 0) shared.greatest_key = shared.least_key_inverted = 0;
  __syncthreads();

  uint32_t buckets[kEntriesPerLane];
  estimate_places(shared, keys, length, buckets);
  for_each_own(length, [&](uint32_t slot, uint32_t) {
    places[slot] = atomicAdd(&shared.buckets[buckets[slot]], 1);
  });
  __syncthreads();
  const bool is_uneven = place_buckets(shared);
  for_each_own(length, [&](uint32_t slot, uint32_t) {
    const uint32_t begin = shared.buckets[buckets[slot]];
    bounds[slot] = begin << 16 | shared.buckets[buckets[slot] + 1];
    places[slot] += begin;
  });
  __syncthreads();
  for_each_own(length, [&](uint32_t slot, uint32_t) {
    shared.keys[places[slot]] = keys[slot], shared.entries[places[slot]] = entries[slot];
  });
  if (is_uneven) return sort_by_network(shared.keys, shared.entries, length);
  __syncthreads();

  for_each_own(length, [&](uint32_t slot, uint32_t) {
    const uint32_t begin = bounds[slot] >> 16, end = bounds[slot] & 0xffff;
    uint32_t place = begin, equal = 0;
    SPLAT_NO_UNROLL
    for (uint32_t other = begin; other < end; ++other) {
      place += shared.keys[other] < keys[slot], equal += shared.keys[other] == keys[slot];
    }
    SPLAT_NO_UNROLL
    for (uint32_t other = begin; equal > 1 && other < end; ++other) {
      place +=
          shared.keys[other] == keys[slot] && shared.entries[other].index < entries[slot].index;
    }
    places[slot] = place;
  });
  __syncthreads();
  for_each_own(length,
               [&](uint32_t slot, uint32_t) { shared.entries[places[slot]] = entries[slot]; });
  __syncthreads();
}

__global__ void __launch_bounds__(kSortThreads, 1024 / kSortThreads)
    sort_kernel(const __grid_constant__ BinArguments a) {
  __shared__ Shared shared;
  const uint32_t segments = a.scratch.queue_sizes->segments;
  for (uint32_t item = blockIdx.x; item < segments; item += gridDim.x) {
    // The parts of long lists were queued last. They are the most recent in the cache.
    const Segment segment = a.scratch.segments[segments - 1 - item];
    const uint32_t length = segment.end - segment.begin, view = segment.view;
    uint32_t* keys =
        (segment.is_split ? a.scratch.sorted_keys : a.scratch.unsorted_keys)[view] + segment.begin;
    Entry* sorted = a.drawing.entries[view] + segment.begin;
    if (length > kMaxSegmentLength) {
      // Only a part of a split list can be this long, so it is already in place.
      sort_by_network(keys, sorted, length);
      continue;
    }
    const Entry* unsorted = a.scratch.unsorted_entries[view] + segment.begin;
    sort_in_shared(shared, keys, segment.is_split ? sorted : unsorted, length);
    for_each_own(length, [&](uint32_t, uint32_t i) { sorted[i] = shared.entries[i]; });
  }
}

}  // namespace

void sort(Device& device, const BinArguments& a) {
  split_long_lists(device, a);
  const int64_t blocks = lesser<int64_t>(max_segments(a.job), 16 * multiprocessors());
  launch(device, sort_kernel, blocks, kSortThreads, a);
}

}  // namespace jax_splat
