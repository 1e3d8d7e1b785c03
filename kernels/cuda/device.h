// Work on XLA's stream.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "stages/stages.h"

namespace jax_splat {

struct Device {
  cudaStream_t stream;
  bool launches_early = true;  // See `launch`.
};

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

// The number of multiprocessors, for grids that loop over a queue whose length only the device
// knows.
int multiprocessors();

// Into how many shares the work of each of `blocks` blocks must be cut to keep the card busy.
inline int64_t shares_to_fill(int64_t blocks) {
  constexpr int kBlocksPerMultiprocessor = 12;
  return divide_up<int64_t>(kBlocksPerMultiprocessor * multiprocessors(), blocks);
}

// Whether the kernels were compiled with `await_previous_kernel`, as they are from Hopper on.
bool can_launch_early();

struct Grid {
  int64_t x, y;

  Grid(int64_t columns, int64_t rows = 1) : x(columns), y(rows) {}
};

template <class... Parameters, class... Arguments>
void launch(Device& device, void (*kernel)(Parameters...), Grid blocks, int threads,
            const Arguments&... arguments) {
  if (blocks.x == 0) return;
  if (blocks.x > INT32_MAX) throw std::runtime_error("the batch is too large: render it in parts");
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(blocks.x, blocks.y);
  config.blockDim = dim3(threads);
  config.stream = device.stream;
  // Most stages take only microseconds, so each is made ready while the one before it still runs.
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  config.attrs = &early, config.numAttrs = device.launches_early && can_launch_early();
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

}  // namespace jax_splat
