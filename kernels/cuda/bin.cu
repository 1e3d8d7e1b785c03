// Binning: choose each view's cell size, count each cell's entries, place the lists, and fill them.
#include <cub/block/block_scan.cuh>

#include "common/lists.h"
#include "common/plan.h"
#include "cuda/device.h"
#include "cuda/sorting.h"

namespace jax_splat {
namespace {

constexpr uint32_t kThreads = 256;
constexpr uint32_t kSurveyRowsPerLane = 8, kSurveyRows = kThreads * kSurveyRowsPerLane;
constexpr uint32_t kLayOutThreads = 1024;

// A block owns a run of one view's boxes, and adds what each level would need to the view's tally.
__global__ void __launch_bounds__(kThreads)
    survey_kernel(const __grid_constant__ BinArguments a, uint32_t chunks) {
  constexpr int kListed = kLevels, kVisible = kLevels + 1, kInvalid = kLevels + 2,
                kSums = kLevels + 3;
  __shared__ uint32_t block_sums[kSums];
  if (threadIdx.x < kSums) block_sums[threadIdx.x] = 0;
  __syncthreads();

  const uint32_t view = blockIdx.x / chunks,
                 first = blockIdx.x % chunks * kSurveyRows + threadIdx.x;
  Box boxes[kSurveyRowsPerLane];
  SPLAT_UNROLL
  for (uint32_t i = 0; i < kSurveyRowsPerLane; ++i) {
    const uint32_t row = first + i * kThreads;
    boxes[i] = row < a.job.count ? a.scratch.boxes[view][row] : Box::empty(Fate::kCulled);
  }
  const auto add = [&](int sum, auto count_of) {
    uint32_t count = 0;
    SPLAT_UNROLL
    for (uint32_t i = 0; i < kSurveyRowsPerLane; ++i) count += count_of(boxes[i]);
    count = warp_sum(count);
    if (lane_id() == 0 && count) atomicAdd(&block_sums[sum], count);
    return count;
  };
  const uint32_t listed = add(kListed, [](Box box) { return !box.is_empty(); });
  add(kVisible, [](Box box) { return box.fate() == Fate::kVisible; });
  add(kInvalid, [](Box box) { return box.fate() == Fate::kInvalid; });
  // Entries beyond one for each box. Once there are none, coarser levels have none either.
  for (int level = 0; listed && level < kLevels; ++level) {
    if (!add(level, [&](Box box) { return cells_of(box, level).count() - !box.is_empty(); })) break;
  }
  __syncthreads();

  Tally& tally = a.scratch.tallies[view];
  if (threadIdx.x < kLevels) {
    atomicAdd(&tally.entries[threadIdx.x], block_sums[threadIdx.x] + block_sums[kListed]);
  }
  if (threadIdx.x == kVisible) atomicAdd(&tally.visible, block_sums[kVisible]);
  if (threadIdx.x == kInvalid) atomicAdd(&tally.invalid, block_sums[kInvalid]);
}

// Counts each cell's entries or, once the counters hold positions, writes them. A block owns 256
// splats and a lane owns one of their entries at a time, so a huge splat does not hold up one lane.
// Large splats tend to be neighbours, so each warp's 32 come from another part of the scene. Where
// that makes too few blocks to fill the card, `shares` of them take turns at the same splats.
template <bool kWrite>
__global__ void __launch_bounds__(kThreads)
    entries_kernel(const __grid_constant__ BinArguments a, uint32_t chunks, uint32_t shares) {
  using Scan = cub::BlockScan<uint32_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  struct Writing {
    Reach reach;
    uint32_t key;
  };
  __shared__ typename Scan::TempStorage scan_storage;
  __shared__ uint32_t first_entries[kThreads];
  __shared__ Box boxes[kThreads];
  __shared__ Writing writings[kWrite ? kThreads : 1];

  const uint32_t share = blockIdx.x % shares, item = blockIdx.x / shares;
  const uint32_t view = item / chunks, chunk = item % chunks;
  const auto row_of = [&](uint32_t thread) {
    return (thread / kWarp * chunks + chunk) * kWarp + thread % kWarp;
  };
  const uint32_t row = row_of(threadIdx.x);
  const Box own_box = row < a.job.count ? a.scratch.boxes[view][row] : Box::empty(Fate::kCulled);
  const int level = choose_level(a.scratch.tallies[view], a.job.capacity);
  if (kWrite && !own_box.is_empty()) {
    const Splat splat = a.drawing.splats[view][row];
    writings[threadIdx.x] = {Reach(splat), depth_key(splat.depth)};
  }
  uint32_t own_first, total;
  Scan(scan_storage).ExclusiveSum(cells_of(own_box, level).count(), own_first, total);
  first_entries[threadIdx.x] = own_first;
  boxes[threadIdx.x] = own_box;
  __syncthreads();

  const int columns = cells_of(a.job.size, level).columns;
  for (uint32_t entry = share * kThreads + threadIdx.x; entry - lane_id() < total;
       entry += shares * kThreads) {
    const bool has_entry = entry < total;
    const uint32_t owner = last_at_most(first_entries, kThreads, has_entry ? entry : 0);
    const Box box = boxes[owner];
    const CellRange range = cells_of(box, level);
    const int step = entry - first_entries[owner];
    // Exact: the quotient is below 512, and at least 1/1024 from a whole number.
    const int down = __fdividef(step + 0.5f, range.columns);
    const int x = range.left + step - down * range.columns, y = range.top + down;

    // Neighbouring rows tend to share cells, so the lanes in one cell make one atomic addition.
    const uint32_t peers = __match_any_sync(kAllLanes, has_entry ? y * columns + x : -1);
    const int rank = rank_in(peers);
    uint32_t position = 0;
    if (has_entry && rank == 0) {
      position =
          atomicAdd(a.scratch.counters[view] + (y * columns + x) * kCounterStride, __popc(peers));
    }
    if constexpr (kWrite) {
      const Writing writing = writings[owner];
      const uint32_t mask = has_entry ? writing.reach.block_mask(box, x, y, level) : 0;
      position = __shfl_sync(kAllLanes, position, __ffs(peers) - 1) + rank;
      if (has_entry) {
        a.scratch.unsorted_entries[view][position] = {row_of(owner), mask};
        a.scratch.unsorted_keys[view][position] = writing.key;
      }
    }
  }
}

// A block owns a view. It turns counts into positions, queues the lists for sorting, and orders
// the patches.
__global__ void __launch_bounds__(kLayOutThreads)
    lay_out_kernel(const __grid_constant__ BinArguments a) {
  using Scan = cub::BlockScan<uint32_t, kLayOutThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage scan_storage;
  __shared__ uint32_t next_in_class[kLengthClasses];
  const uint32_t view = blockIdx.x;
  const int level = choose_level(a.scratch.tallies[view], a.job.capacity);
  if (threadIdx.x == 0) store_stats(a.stats, view, a.scratch.tallies[view]);
  if (threadIdx.x < kLengthClasses) next_in_class[threadIdx.x] = 0;

  const uint32_t cells = cells_of(a.job.size, level).count();
  uint32_t* starts = a.scratch.starts[view];
  uint32_t placed = 0;
  for (uint32_t first = 0; first <= cells; first += kLayOutThreads) {
    const uint32_t cell = first + threadIdx.x;
    uint32_t* counter = a.scratch.counters[view] + cell * kCounterStride;
    const uint32_t length = cell < cells ? *counter : 0;
    uint32_t begin, total;
    Scan(scan_storage).ExclusiveSum(length, begin, total);
    begin += placed;
    placed += total;
    if (cell <= cells) starts[cell] = begin;
    if (length > 0) *counter = begin;
    const Segment list{view, begin, begin + length, false};
    if (length > kMaxSegmentLength) {
      a.scratch.long_lists[atomicAdd(&a.scratch.queue_sizes->long_lists, 1)] = list;
    } else if (length > 0) {
      a.scratch.segments[atomicAdd(&a.scratch.queue_sizes->segments, 1)] = list;
    }
    __syncthreads();
  }

  const uint32_t patches = cells_of(a.job.size, 0).count();
  for (uint32_t i = threadIdx.x; i < patches; i += kLayOutThreads) {
    atomicAdd(&next_in_class[length_class(make_patch(a.job.size, i, level, starts))], 1);
  }
  __syncthreads();
  uint32_t first_in_class = threadIdx.x < kLengthClasses ? next_in_class[threadIdx.x] : 0;
  Scan(scan_storage).ExclusiveSum(first_in_class, first_in_class);
  if (threadIdx.x < kLengthClasses) next_in_class[threadIdx.x] = first_in_class;
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < patches; i += kLayOutThreads) {
    const Patch patch = make_patch(a.job.size, i, level, starts);
    a.drawing.patches[view][atomicAdd(&next_in_class[length_class(patch)], 1)] = patch;
  }
}

}  // namespace

void bin(Device& device, const BinArguments& a) {
  const int64_t views = a.job.views;
  const uint32_t survey_chunks = divide_up(a.job.count, kSurveyRows);
  const uint32_t chunks = divide_up(a.job.count, kThreads);
  if (chunks == 0) return launch(device, lay_out_kernel, views, kLayOutThreads, a);
  const uint32_t shares =
      lesser<int64_t>(shares_to_fill(views * chunks), cells_of(a.job.size, 0).count());
  launch(device, survey_kernel, views * survey_chunks, kThreads, a, survey_chunks);
  launch(device, entries_kernel<false>, views * chunks * shares, kThreads, a, chunks, shares);
  launch(device, lay_out_kernel, views, kLayOutThreads, a);
  launch(device, entries_kernel<true>, views * chunks * shares, kThreads, a, chunks, shares);
}

}  // namespace jax_splat
