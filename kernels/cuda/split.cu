// Cuts lists that are too long for shared memory, as the first step of a sample sort. A block owns
// a list: it sorts a sample to find even cuts, counts each part, and moves the entries there.
// Sampling makes the parts even whatever the depths are, ties included.
#include <cub/block/block_scan.cuh>

#include "cuda/sorting.h"
#include "stages/lists.h"

namespace jax_splat {
namespace {

constexpr uint32_t kThreads = 512, kMaxParts = kThreads;
constexpr uint32_t kSamplesPerPart = 32, kMaxSamples = 4096;
// With 32 samples a part's length varies by 18%, so this leaves room for three times that.
constexpr uint32_t kPartLength = kMaxSegmentLength * 5 / 8;
static_assert(kPartLength >= kMinSegmentLength);
constexpr uint32_t kLoadsInFlight = 4;

// Calls visit(key) for this lane's share of a list.
template <class Visit>
SPLAT_DEVICE void for_each_key(const SortKey* keys, uint32_t length, Visit visit) {
  for (uint32_t first = threadIdx.x; first < length; first += kLoadsInFlight * kThreads) {
    SortKey own[kLoadsInFlight];
    SPLAT_UNROLL
    for (uint32_t i = 0; i < kLoadsInFlight; ++i)
      own[i] = keys[min(first + i * kThreads, length - 1)];
    SPLAT_UNROLL
    for (uint32_t i = 0; i < kLoadsInFlight; ++i) {
      if (first + i * kThreads < length) visit(own[i]);
    }
  }
}

__global__ void __launch_bounds__(kThreads, min(3u, kResidentThreads / kThreads))
    split_kernel(const __grid_constant__ BinArguments a) {
  await_previous_kernel();
  using Scan = cub::BlockScan<uint32_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage scan_storage;
  __shared__ SortKey samples[kMaxSamples], cuts[kMaxParts];
  __shared__ uint32_t counters[kMaxParts];

  const uint32_t lists = a.scratch.queue_sizes->long_lists;
  for (uint32_t item = blockIdx.x; item < lists; item += gridDim.x) {
    const Segment& list = a.scratch.lists[item];
    const uint32_t length = list.cell.end - list.cell.begin;
    const SortKey* keys = a.scratch.keys[list.view] + list.cell.begin;
    const uint32_t parts = min(divide_up(length, kPartLength), kMaxParts);
    const uint32_t samples_per_part = min(kSamplesPerPart, kMaxSamples / parts);
    const uint32_t sample_count = parts * samples_per_part, gap = length / sample_count;

    // One from each stretch of the list, at a scrambled place, in case the list has a period.
    for (uint32_t i = threadIdx.x; i < sample_count; i += kThreads) {
      samples[i] = keys[i * gap + min(i, length % sample_count) + __umulhi(i * 0x9E3779B9u, gap)];
    }
    sorting_network(samples, sample_count);
    cuts[threadIdx.x] = threadIdx.x < parts ? samples[threadIdx.x * samples_per_part] : UINT64_MAX;
    counters[threadIdx.x] = 0;
    __syncthreads();

    const uint32_t searched = 1u << (32 - __clz(parts - 1));
    const auto counter_of = [&](SortKey key) {
      return &counters[last_at_most(cuts, searched, key)];
    };
    for_each_key(keys, length, [&](SortKey key) { atomicAdd(counter_of(key), 1); });
    __syncthreads();

    const uint32_t part_length = counters[threadIdx.x];
    uint32_t begin;
    Scan(scan_storage).ExclusiveSum(part_length, begin);
    begin += list.cell.begin;
    counters[threadIdx.x] = begin;
    __syncthreads();
    if (part_length > 0) {
      Segment part = list;
      part.cell.begin = begin, part.cell.end = begin + part_length, part.is_split = true;
      a.scratch.segments[atomicAdd(&a.scratch.queue_sizes->segments, 1)] = part;
    }
    SortKey* moved = reinterpret_cast<SortKey*>(a.binned.entries[list.view]);
    for_each_key(keys, length, [&](SortKey key) { moved[atomicAdd(counter_of(key), 1)] = key; });
    __syncthreads();
  }
}

}  // namespace

void split_long_lists(Device& device, const BinArguments& a) {
  // A list holds each Gaussian at most once.
  if (a.job.count <= kMaxSegmentLength) return;
  const int64_t most_lists = int64_t{a.job.views} * (a.job.capacity / kMaxSegmentLength);
  // Started early, the first blocks would crowd onto one multiprocessor, and they may be all that
  // work.
  Device in_turn{device.stream, false};
  launch(in_turn, split_kernel, min<int64_t>(most_lists, 6 * multiprocessors()), kThreads, a);
}

}  // namespace jax_splat
