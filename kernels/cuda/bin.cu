// Binning: choose each view's cell size, count each cell's entries, place the lists, and fill them.
#include <cub/block/block_scan.cuh>

#include "cuda/device.h"
#include "cuda/sorting.h"
#include "stages/lists.h"

namespace jax_splat {
namespace {

constexpr uint32_t kThreads = 256;
constexpr uint32_t kSurveyRowsPerLane = 8, kSurveyRows = kThreads * kSurveyRowsPerLane;
constexpr uint32_t kLayOutThreads = 128;

// A block owns a run of one view's boxes, and adds what each level would need to the view's counts.
__global__ void __launch_bounds__(kThreads)
    survey_kernel(const __grid_constant__ BinArguments a, uint32_t chunks) {
  await_previous_kernel();
  constexpr int kListed = kLevels, kVisible = kLevels + 1, kInvalid = kLevels + 2,
                kSums = kLevels + 3;
  __shared__ uint32_t block_sums[kSums];
  if (threadIdx.x < kSums) block_sums[threadIdx.x] = 0;
  __syncthreads();

  const uint32_t view = a.job.first_view + blockIdx.x / chunks,
                 first = blockIdx.x % chunks * kSurveyRows + threadIdx.x;
  Box boxes[kSurveyRowsPerLane];
  SPLAT_UNROLL
  for (uint32_t i = 0; i < kSurveyRowsPerLane; ++i) {
    const uint32_t row = first + i * kThreads;
    boxes[i] = row < a.job.count ? a.scratch.boxes[view][row] : Box::empty(CullStatus::kCulled);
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
  add(kVisible, [](Box box) { return box.status() == CullStatus::kVisible; });
  add(kInvalid, [](Box box) { return box.status() == CullStatus::kInvalid; });
  // Entries beyond one for each box. Once there are none, coarser levels have none either.
  for (int level = 0; listed && level < kLevels; ++level) {
    if (!add(level, [&](Box box) { return cells_of(box, level).count() - !box.is_empty(); })) break;
  }
  __syncthreads();

  Counts& counts = *a.scratch.view_counts[view];
  if (threadIdx.x < kLevels) {
    atomicAdd(&counts.entries[threadIdx.x], block_sums[threadIdx.x] + block_sums[kListed]);
  }
  if (threadIdx.x == kVisible) atomicAdd(&counts.visible, block_sums[kVisible]);
  if (threadIdx.x == kInvalid) atomicAdd(&counts.invalid, block_sums[kInvalid]);
}

// Counts this lane's entry into its cell or, once the counters hold positions, writes it there.
// Neighbouring rows tend to share cells, so the lanes in one cell make one atomic addition.
template <bool kWrite>
SPLAT_DEVICE void place(uint32_t* counters, SortKey* keys, bool has_entry, uint32_t cell,
                        SortKey key) {
  const uint32_t peers = __match_any_sync(kAllLanes, has_entry ? cell : UINT32_MAX);
  const int rank = rank_in(peers);
  uint32_t position = 0;
  if (has_entry && rank == 0) position = atomicAdd(counters + cell * kCounterStride, __popc(peers));
  if constexpr (kWrite) {
    position = __shfl_sync(kAllLanes, position, __ffs(peers) - 1) + rank;
    if (has_entry) keys[position] = key;
  }
}

// A block owns 256 splats. A lane places the first entry of its own splat, and then the block
// shares out the others, so that a huge splat does not hold up one lane. Large splats tend to be
// neighbours, so each warp's 32 come from another part of the scene. Where that makes too few
// blocks to fill the card, the `gridDim.y` blocks of a column take turns at the same splats.
template <bool kWrite>
__global__ void __launch_bounds__(kThreads)
    entries_kernel(const __grid_constant__ BinArguments a, uint32_t chunks) {
  await_previous_kernel();
  using Scan = cub::BlockScan<uint32_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  struct alignas(16) Spread {
    uint32_t first_cell, columns;
    SortKey key;
  };
  __shared__ typename Scan::TempStorage scan_storage;
  __shared__ uint32_t first_others[kThreads];
  __shared__ Spread spreads[kThreads];

  const uint32_t item = blockIdx.x < chunks ? 0 : blockIdx.x / chunks,
                 view = a.job.first_view + item;
  const uint32_t row =
      (threadIdx.x / kWarp * chunks + blockIdx.x - item * chunks) * kWarp + lane_id();
  const bool has_row = row < a.job.count;
  const Box box = has_row ? a.scratch.boxes[view][row] : Box::empty(CullStatus::kCulled);
  const SortKey key =
      kWrite && !box.is_empty() ? sort_key(a.scratch.depth_keys[view][row], row) : 0;
  const int level = choose_level(*a.scratch.view_counts[view], a.job.capacity);
  const uint32_t columns = cells_of(a.job.grid, level).columns;
  const CellRange range = cells_of(box, level);
  const Spread own{range.top * columns + range.left, static_cast<uint32_t>(range.columns), key};
  const CellCounters all_counters(a, view);
  uint32_t* counters = &all_counters.at((blockIdx.x + blockIdx.y) % all_counters.copies, 0);
  SortKey* keys = a.scratch.keys[view];

  uint32_t own_first, total;
  Scan(scan_storage).ExclusiveSum(range.count() - !box.is_empty(), own_first, total);
  first_others[threadIdx.x] = own_first;
  spreads[threadIdx.x] = own;
  __syncthreads();
  if (blockIdx.y == 0) place<kWrite>(counters, keys, !box.is_empty(), own.first_cell, key);

  for (uint32_t other = blockIdx.y * kThreads + threadIdx.x; other - lane_id() < total;
       other += gridDim.y * kThreads) {
    const uint32_t owner = last_at_most(first_others, kThreads, other);
    const Spread spread = spreads[owner];
    const uint32_t step = other - first_others[owner] + 1;
    // Exact: the quotient is at most 513, and at least 1/1026 from a whole number.
    const uint32_t down = __fdividef(step + 0.5f, max(spread.columns, 1u));
    place<kWrite>(counters, keys, other < total,
                  spread.first_cell + step + down * (columns - spread.columns), spread.key);
  }
}

// A lane owns a cell. It turns counts into positions, and queues the list for sorting. Lists lie in
// no fixed order, so that no block waits for another.
__global__ void __launch_bounds__(kLayOutThreads)
    lay_out_kernel(const __grid_constant__ BinArguments a, uint32_t chunks) {
  await_previous_kernel();
  const uint32_t view = a.job.first_view + blockIdx.x / chunks;
  const uint32_t cell = blockIdx.x % chunks * kLayOutThreads + threadIdx.x;
  const CellCounters counters(a, view);
  uint32_t parts[CellCounters::kMostCopies], length = 0;
  SPLAT_UNROLL
  for (uint32_t i = 0; i < CellCounters::kMostCopies; ++i)
    length += parts[i] = cell < a.job.patches() && i < counters.copies ? counters.at(i, cell) : 0;
  const Counts& counts = *a.scratch.view_counts[view];
  const int level = choose_level(counts, a.job.capacity);
  if (cell == 0) store_stats(a.stats, view, counts);
  if (cell >= a.job.patches()) return;

  const uint32_t begin = length > 0 ? atomicAdd(&counters.placed(), length) : 0;
  a.scratch.starts[view][cell] = begin;
  if (length == 0) return;
  QueueSizes& sizes = *a.scratch.queue_sizes;
  Segment& queued = length <= kMaxShortLength ? short_list(a, atomicAdd(&sizes.short_lists, 1))
                    : length <= kMaxSegmentLength
                        ? a.scratch.segments[atomicAdd(&sizes.segments, 1)]
                        : a.scratch.lists[atomicAdd(&sizes.long_lists, 1)];
  uint32_t end = begin;
  SPLAT_UNROLL
  for (uint32_t i = 0; i < CellCounters::kMostCopies; ++i) {
    if (i < counters.copies) counters.at(i, cell) = end;
    end += parts[i];
  }
  const uint32_t columns = cells_of(a.job.grid, level).columns;
  const auto corner = [&](uint32_t index) {
    return static_cast<uint16_t>(index * kPatchSide << level);
  };
  queued = {
      {corner(cell % columns), corner(cell / columns), begin, end, static_cast<uint16_t>(level)},
      view,
      false};
}

}  // namespace

void bin(Device& device, const BinArguments& a) {
  const int64_t views = a.job.views;
  const uint32_t survey_chunks = divide_up(a.job.count, kSurveyRows);
  const uint32_t chunks = divide_up(a.job.count, kThreads);
  const Grid grid{views * chunks,
                  min<int64_t>(shares_to_fill(views * max(chunks, 1u)), a.job.patches())};
  launch(device, survey_kernel, views * survey_chunks, kThreads, a, survey_chunks);
  launch(device, entries_kernel<false>, grid, kThreads, a, chunks);
  const uint32_t cell_chunks = divide_up(a.job.patches(), kLayOutThreads);
  launch(device, lay_out_kernel, views * cell_chunks, kLayOutThreads, a, cell_chunks);
  launch(device, entries_kernel<true>, grid, kThreads, a, chunks);
}

}  // namespace jax_splat
