// As much of CUDA as kernels/cuda uses, for a host compiler. Each thread is a fiber; see fibers.cc.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static  // One block runs at a time.

struct alignas(8) float2 {
  float x, y;
};

struct alignas(16) float4 {
  float x, y, z, w;
};

struct dim3 {
  uint32_t x, y;

  dim3(uint32_t columns = 1, uint32_t rows = 1) : x(columns), y(rows) {}
};

inline dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

void run_grid(dim3 blocks, uint32_t threads, const std::function<void()>& kernel);

// Waits for the rest of the warp or block, and returns the value that each of its threads brought.
const uint64_t* meet_warp(uint64_t value);
const uint64_t* meet_block(uint64_t value);

template <class Test>
uint32_t lanes_where(uint64_t value, Test test) {
  const uint64_t* values = meet_warp(value);
  uint32_t lanes = 0;
  for (int lane = 0; lane < 32; ++lane) lanes |= uint32_t{test(values[lane])} << lane;
  return lanes;
}

}  // namespace emulator

inline void __syncwarp() { emulator::meet_warp(0); }
inline void __syncthreads() { emulator::meet_block(0); }

inline bool __syncthreads_or(bool vote) {
  const uint64_t* votes = emulator::meet_block(vote);
  for (uint32_t thread = 0; thread < blockDim.x; ++thread) vote |= votes[thread] != 0;
  return vote;
}

inline uint32_t __ballot_sync(uint32_t, bool vote) {
  return emulator::lanes_where(vote, [](uint64_t other) { return other != 0; });
}

inline bool __any_sync(uint32_t lanes, bool vote) { return __ballot_sync(lanes, vote); }

inline uint32_t __match_any_sync(uint32_t, uint32_t value) {
  return emulator::lanes_where(value, [&](uint64_t other) { return other == value; });
}

template <class T>
T __shfl_sync(uint32_t, T value, int lane) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof(T));
  memcpy(&value, emulator::meet_warp(bits) + lane % 32, sizeof(T));
  return value;
}

template <class T>
T __shfl_xor_sync(uint32_t lanes, T value, int distance) {
  return __shfl_sync(lanes, value, threadIdx.x % 32 ^ distance);
}

template <class T, class U>
T atomicAdd(T* address, U value) {
  const T old = *address;
  *address += value;
  return old;
}

inline void atomicAnd(uint32_t* address, uint32_t value) { *address &= value; }

inline void atomicMax(uint32_t* address, uint32_t value) {
  if (value > *address) *address = value;
}

inline int __popc(uint32_t bits) { return __builtin_popcount(bits); }
inline int __ffs(uint32_t bits) { return __builtin_ffs(bits); }
inline int __clz(uint32_t bits) { return bits ? __builtin_clz(bits) : 32; }
inline uint32_t __umulhi(uint32_t a, uint32_t b) { return uint64_t{a} * b >> 32; }
inline float __fdividef(float a, float b) { return a / b; }

using cudaStream_t = void*;
enum cudaError_t { cudaSuccess };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount };

enum cudaLaunchAttributeID { cudaLaunchAttributeProgrammaticStreamSerialization };

struct cudaLaunchAttribute {
  cudaLaunchAttributeID id;
  struct {
    int programmaticStreamSerializationAllowed;
  } val;
};

struct cudaFuncAttributes {
  int ptxVersion;
};

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel) {
  return attributes->ptxVersion = 0, cudaSuccess;
}

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

inline const char* cudaGetErrorString(cudaError_t) { return ""; }
inline cudaError_t cudaGetDevice(int* card) { return *card = 0, cudaSuccess; }

// A tiny card, so that grids which loop over a queue go round more than once.
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) {
  return *value = 1, cudaSuccess;
}

inline cudaError_t cudaMemsetAsync(void* memory, int byte, size_t bytes, cudaStream_t) {
  return memset(memory, byte, bytes), cudaSuccess;
}

template <class Kernel, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, Kernel kernel,
                               const Arguments&... arguments) {
  emulator::run_grid(config->gridDim, config->blockDim.x, [&] { kernel(arguments...); });
  return cudaSuccess;
}
