// Sorts each segment by depth, then index, and turns its keys into entries. A block owns a segment
// and a lane a few of its keys.
//
// A histogram of the depths estimates each key's place. That puts about one key in each of as many
// buckets as there are keys, and comparing a key with the rest of its bucket settles the order. It
// takes far fewer shared-memory accesses than a radix or merge sort. Where the estimate fails, as
// with many equal depths, a sorting network takes over.
#include <cub/block/block_scan.cuh>

#include "cuda/sorting.h"
#include "stages/lists.h"

namespace jax_splat {
namespace {

// Comparing within a bucket of this size costs about as much as the network.
constexpr uint32_t kMaxBucket = 128;

template <uint32_t kThreads>
struct Shared {
  static constexpr uint32_t kLength = kThreads * kEntriesPerLane;
  static constexpr uint32_t kBinBits = kThreads >= 256 ? 8 : 7, kBins = 1 << kBinBits;
  static_assert(kBins <= kThreads);
  using Scan = cub::BlockScan<uint32_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;

  SortKey keys[kLength];
  uint32_t buckets[kLength + 1];  // First their sizes, then where they begin.
  uint32_t bins[kBins];           // First their sizes, then `begin << 16 | size`.
  uint32_t greatest_depth, least_depth_inverted;
  typename Scan::TempStorage scan;
};

// Calls visit(slot) for this lane's share of a segment.
template <uint32_t kThreads, class Visit>
SPLAT_DEVICE void for_each_own(uint32_t length, Visit visit) {
  SPLAT_UNROLL
  for (uint32_t slot = 0; slot < kEntriesPerLane; ++slot) {
    if (slot * kThreads + threadIdx.x >= length) break;
    visit(slot);
  }
}

// Gives each key a bucket below the segment's length. A greater key never gets a lesser bucket.
template <uint32_t kThreads>
class Estimate {
  static constexpr uint32_t kBinBits = Shared<kThreads>::kBinBits;

 public:
  SPLAT_DEVICE Estimate(Shared<kThreads>& shared, const SortKey (&keys)[kEntriesPerLane],
                        uint32_t length)
      : bins_(shared.bins) {
    uint32_t greatest = 0, least_inverted = 0;
    for_each_own<kThreads>(length, [&](uint32_t slot) {
      greatest = max(greatest, depth_of(keys[slot]));
      least_inverted = max(least_inverted, ~depth_of(keys[slot]));
    });
    greatest = warp_max(greatest), least_inverted = warp_max(least_inverted);
    if (lane_id() == 0) {
      atomicMax(&shared.greatest_depth, greatest);
      atomicMax(&shared.least_depth_inverted, least_inverted);
    }
    __syncthreads();

    least_ = ~shared.least_depth_inverted;
    stretch_ = UINT32_MAX / max(shared.greatest_depth - least_, 1u);
    for_each_own<kThreads>(length, [&](uint32_t slot) {
      atomicAdd(&shared.bins[stretched(keys[slot]) >> (32 - kBinBits)], 1);
    });
    __syncthreads();

    const uint32_t size = threadIdx.x < shared.kBins ? shared.bins[threadIdx.x] : 0;
    uint32_t begin;
    typename Shared<kThreads>::Scan(shared.scan).ExclusiveSum(size, begin);
    if (threadIdx.x < shared.kBins) shared.bins[threadIdx.x] = begin << 16 | size;
    __syncthreads();
  }

  SPLAT_DEVICE uint32_t bucket(SortKey key) const {
    const uint32_t place = stretched(key), bin = bins_[place >> (32 - kBinBits)];
    return (bin >> 16) + __umulhi(place << kBinBits, bin & 0xffff);
  }

 private:
  // Depths are stretched to fill 32 bits: the top ones name a bin, and the rest a place inside it.
  SPLAT_DEVICE uint32_t stretched(SortKey key) const { return (depth_of(key) - least_) * stretch_; }

  const uint32_t* bins_;
  uint32_t least_, stretch_;
};

// Turns the buckets' sizes into where they begin. True if a bucket is too large.
template <uint32_t kThreads>
SPLAT_DEVICE bool place_buckets(Shared<kThreads>& shared) {
  uint32_t* own = shared.buckets + threadIdx.x * kEntriesPerLane;
  uint32_t total = 0, largest = 0;
  SPLAT_UNROLL
  for (uint32_t i = 0; i < kEntriesPerLane; ++i) total += own[i], largest = max(largest, own[i]);
  uint32_t begin;
  typename Shared<kThreads>::Scan(shared.scan).ExclusiveSum(total, begin);
  SPLAT_UNROLL
  for (uint32_t i = 0; i < kEntriesPerLane; ++i) {
    const uint32_t size = own[i];
    own[i] = begin, begin += size;
  }
  if (threadIdx.x == kThreads - 1) own[kEntriesPerLane] = begin;
  return __syncthreads_or(largest > kMaxBucket);
}

// `from` may be the memory of `to`.
template <uint32_t kThreads>
SPLAT_DEVICE void sort_in_shared(Shared<kThreads>& shared, const SortKey* from, Entry* to,
                                 uint32_t length, const EntryMaker& make_entry) {
  SortKey keys[kEntriesPerLane] = {};
  for_each_own<kThreads>(length,
                         [&](uint32_t slot) { keys[slot] = from[slot * kThreads + threadIdx.x]; });
  for_each_own<kThreads>(shared.kLength,
                         [&](uint32_t slot) { shared.buckets[slot * kThreads + threadIdx.x] = 0; });
  if (threadIdx.x < shared.kBins) shared.bins[threadIdx.x] = 0;
  if (threadIdx.x == 0) shared.greatest_depth = shared.least_depth_inverted = 0;
  __syncthreads();

  const Estimate<kThreads> estimate(shared, keys, length);
  uint32_t places[kEntriesPerLane] = {};  // `bucket << 16 | arrival`
  for_each_own<kThreads>(length, [&](uint32_t slot) {
    const uint32_t bucket = estimate.bucket(keys[slot]);
    places[slot] = bucket << 16 | atomicAdd(&shared.buckets[bucket], 1);
  });
  __syncthreads();
  const bool is_uneven = place_buckets(shared);
  for_each_own<kThreads>(length, [&](uint32_t slot) {
    shared.keys[shared.buckets[places[slot] >> 16] + (places[slot] & 0xffff)] = keys[slot];
  });
  is_uneven ? sorting_network(shared.keys, length) : __syncthreads();

  SPLAT_NO_UNROLL
  for (uint32_t i = threadIdx.x; i < length; i += kThreads) {
    const SortKey key = shared.keys[i];
    const Splat splat = Record{make_entry.record(key)}.splat;
    uint32_t place = i;
    if (!is_uneven) {
      const uint32_t bucket = estimate.bucket(key), end = shared.buckets[bucket + 1];
      place = shared.buckets[bucket];
      SPLAT_NO_UNROLL
      for (uint32_t other = place; other < end; ++other) place += shared.keys[other] < key;
    }
    to[place] = make_entry(key, splat);
  }
}

// Ordering a view's patches is a chain of waits, so it runs beside the sorting instead of before.
SPLAT_DEVICE void order_patches(Shared<kSortThreads>& shared, const BinArguments& a,
                                uint32_t view) {
  static_assert(kLengthClasses <= Shared<kSortThreads>::kBins);
  uint32_t* next_in_class = shared.bins;
  const Counts& counts = *a.scratch.view_counts[view];
  const int level = choose_level(counts, a.job.capacity);
  const CellCounters counters(a, view);
  const auto for_each_patch = [&](auto visit) {
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < a.job.patches(); i += kSortThreads) {
      const Patch patch = make_patch(a.job.grid, i, level, counts, a.scratch.starts[view],
                                     [&](uint32_t cell) { return counters.end_of(cell); });
      visit(patch, atomicAdd(&next_in_class[length_class(patch)], 1));
    }
    __syncthreads();
  };
  const bool has_class = threadIdx.x < kLengthClasses;
  if (has_class) next_in_class[threadIdx.x] = 0;
  for_each_patch([](const Patch&, uint32_t) {});
  uint32_t first;
  Shared<kSortThreads>::Scan(shared.scan)
      .ExclusiveSum(has_class ? next_in_class[threadIdx.x] : 0, first);
  if (has_class) next_in_class[threadIdx.x] = first;
  for_each_patch(
      [&](const Patch& patch, uint32_t place) { a.binned.patches[view][place] = patch; });
}

// The first blocks own a view's patches each.
__global__ void __launch_bounds__(kSortThreads, 2)
    sort_kernel(const __grid_constant__ BinArguments a) {
  await_previous_kernel();
  __shared__ Shared<kSortThreads> shared;
  if (blockIdx.x < a.job.views) return order_patches(shared, a, a.job.first_view + blockIdx.x);
  const uint32_t segments = a.scratch.queue_sizes->segments;
  for (uint32_t item = blockIdx.x - a.job.views; item < segments; item += gridDim.x - a.job.views) {
    // The parts of long lists were queued last. They are the most recent in the cache.
    const Segment segment = a.scratch.segments[segments - 1 - item];
    const uint32_t begin = segment.cell.begin, length = segment.cell.end - begin;
    const EntryMaker make_entry(a.job, a.binned, segment.view, segment.cell);
    Entry* entries = a.binned.entries[segment.view] + begin;
    SortKey* keys = segment.is_split ? reinterpret_cast<SortKey*>(entries)
                                     : a.scratch.keys[segment.view] + begin;
    if (length <= kMaxSegmentLength) {
      sort_in_shared(shared, keys, entries, length, make_entry);
      __syncthreads();
      continue;
    }
    // An unlucky cut, or a list of millions.
    sorting_network(keys, length);
    for (uint32_t i = threadIdx.x; i < length; i += kSortThreads) {
      entries[i] = make_entry(keys[i], make_entry.record(keys[i]).splat);
    }
  }
}

__global__ void __launch_bounds__(kShortSortThreads, 1024 / kShortSortThreads)
    short_sort_kernel(const __grid_constant__ BinArguments a) {
  await_previous_kernel();
  __shared__ Shared<kShortSortThreads> shared;
  const uint32_t lists = a.scratch.queue_sizes->short_lists;
  for (uint32_t item = blockIdx.x; item < lists; item += gridDim.x) {
    const Segment list = short_list(a, item);
    const uint32_t begin = list.cell.begin;
    sort_in_shared(shared, a.scratch.keys[list.view] + begin, a.binned.entries[list.view] + begin,
                   list.cell.end - begin, EntryMaker(a.job, a.binned, list.view, list.cell));
    __syncthreads();
  }
}

}  // namespace

void sort(Device& device, const BinArguments& a) {
  split_long_lists(device, a);
  launch(device, short_sort_kernel,
         min<int64_t>(int64_t{a.job.views} * a.job.patches(), 64 * multiprocessors()),
         kShortSortThreads, a);
  const int64_t blocks = min<int64_t>(max_segments(a.job), 24 * multiprocessors());
  launch(device, sort_kernel, a.job.views + blocks, kSortThreads, a);
}

}  // namespace jax_splat
