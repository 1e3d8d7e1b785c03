#include "cuda/device.h"

#include "cuda/warp.h"

namespace jax_splat {
namespace {

constexpr uint32_t kThreads = 256;

// A lane owns one row of one group.
template <class Work>
__global__ void __launch_bounds__(kThreads) row_kernel(const __grid_constant__ Work work) {
  await_previous_kernel();
  const uint32_t chunks = divide_up<int64_t>(work.rows(), kThreads);
  const int64_t row = int64_t{blockIdx.x % chunks} * kThreads + threadIdx.x;
  if (row < work.rows()) work(blockIdx.x / chunks, row);
}

}  // namespace

int multiprocessors() {
  int card, count;
  check(cudaGetDevice(&card));
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, card));
  return count;
}

bool can_launch_early() {
  // Each thread of XLA's launches on one card.
  thread_local int known_card = -1, version = 0;
  int card;
  check(cudaGetDevice(&card));
  if (card != known_card) {
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, row_kernel<FoldArguments>));
    known_card = card, version = attributes.ptxVersion;
  }
  return version >= 90;
}

void fill(Device& device, void* memory, uint8_t byte, size_t bytes) {
  if (bytes > 0) check(cudaMemsetAsync(memory, byte, bytes, device.stream));
}

template <class Work>
void for_each_row(Device& device, const Work& work) {
  const int64_t blocks = work.groups() * divide_up<int64_t>(work.rows(), kThreads);
  launch(device, row_kernel<Work>, blocks, kThreads, work);
}

template void for_each_row(Device&, const PackArguments&);
template void for_each_row(Device&, const UnpackArguments&);
template void for_each_row(Device&, const NarrowColorsArguments&);
template void for_each_row(Device&, const ClearMomentsArguments&);
template void for_each_row(Device&, const ProbeArguments&);
template void for_each_row(Device&, const IntegerSums&);
template void for_each_row(Device&, const FoldArguments&);
template void for_each_row(Device&, const SumViewsArguments&);
template void for_each_row(Device&, const AdditivePackArguments&);
template void for_each_row(Device&, const MarkListedArguments&);
template void for_each_row(Device&, const PackTangentArguments<FromSplatTangents>&);
template void for_each_row(Device&, const PackTangentArguments<FromAdditiveTangents>&);

}  // namespace jax_splat
