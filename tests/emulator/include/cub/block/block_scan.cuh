// The one CUB collective that the kernels use.
#pragma once

#include <cuda_runtime.h>

namespace cub {

enum BlockScanAlgorithm { BLOCK_SCAN_WARP_SCANS };

template <class T, int kThreads, BlockScanAlgorithm>
class BlockScan {
 public:
  struct TempStorage {
    T sums[kThreads + 1];
  };

  explicit BlockScan(TempStorage& storage) : sums_(storage.sums) {}

  void ExclusiveSum(T value, T& before, T& total) {
    const uint64_t* values = emulator::meet_block(value);
    if (threadIdx.x == 0) {
      sums_[0] = 0;
      for (int thread = 0; thread < kThreads; ++thread)
        sums_[thread + 1] = sums_[thread] + values[thread];
    }
    __syncthreads();
    before = sums_[threadIdx.x], total = sums_[kThreads];
  }

  void ExclusiveSum(T value, T& before) {
    T total;
    ExclusiveSum(value, before, total);
  }

 private:
  T* sums_;
};

}  // namespace cub
