// Warp-wide steps, with fallbacks for cards that lack an instruction. All 32 lanes must call them.
#pragma once

#include <cuda_runtime.h>

#include "math/portable.h"

#define SPLAT_DEVICE __device__ __forceinline__

namespace jax_splat {

constexpr int kWarp = 32;
constexpr uint32_t kAllLanes = 0xffffffffu;

// The most threads that a multiprocessor is sure to hold, for launch bounds.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr int kResidentThreads = 2048;
#else
constexpr int kResidentThreads = 1024;
#endif

// Every kernel must begin with this, since `launch` may start it before the previous one has ended.
SPLAT_DEVICE void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

SPLAT_DEVICE int lane_id() { return threadIdx.x % kWarp; }
// The shuffle tells the compiler that all lanes agree, so what follows from it is computed once.
SPLAT_DEVICE int warp_id() { return __shfl_sync(kAllLanes, threadIdx.x / kWarp, 0); }
SPLAT_DEVICE uint32_t ballot(bool vote) { return __ballot_sync(kAllLanes, vote); }

// Keeps a value in a register, where the compiler would compute it again in every turn of a loop.
template <class T>
SPLAT_DEVICE T in_register(T value) {
#ifdef __CUDA_ARCH__
  value = __shfl_sync(kAllLanes, value, lane_id());
#endif
  return value;
}

// A warp's own element of an array in shared memory.
template <class T>
SPLAT_DEVICE T& warp_element(T* shared) {
#ifdef __CUDA_ARCH__
  const uint32_t address = __cvta_generic_to_shared(shared + threadIdx.x / kWarp);
  return *static_cast<T*>(__cvta_shared_to_generic(__shfl_sync(kAllLanes, address, 0)));
#else
  return shared[threadIdx.x / kWarp];
#endif
}

// How many of `lanes` come before this one.
SPLAT_DEVICE int rank_in(uint32_t lanes) { return __popc(lanes & ((1u << lane_id()) - 1)); }

template <class T, class Combine>
SPLAT_DEVICE T warp_reduce(T value, Combine combine) {
  SPLAT_UNROLL
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

template <class T>
SPLAT_DEVICE T warp_sum(T value) {
  return warp_reduce(value, [](T a, T b) { return a + b; });
}

#if __CUDA_ARCH__ >= 800
SPLAT_DEVICE uint32_t warp_sum(uint32_t value) { return __reduce_add_sync(kAllLanes, value); }
SPLAT_DEVICE uint32_t warp_max(uint32_t value) { return __reduce_max_sync(kAllLanes, value); }
SPLAT_DEVICE uint32_t warp_or(uint32_t value) { return __reduce_or_sync(kAllLanes, value); }
#else
SPLAT_DEVICE uint32_t warp_or(uint32_t value) {
  return warp_reduce(value, [](uint32_t a, uint32_t b) { return a | b; });
}
SPLAT_DEVICE uint32_t warp_max(uint32_t value) {
  return warp_reduce(value, [](uint32_t a, uint32_t b) { return max(a, b); });
}
#endif

// Adds the first `kCount` of four floats atomically to global memory, aligned to 16 bytes.
template <int kCount>
SPLAT_DEVICE void add_to(float* address, const float (&values)[4]) {
#if __CUDA_ARCH__ >= 900
  if constexpr (kCount > 1) {
    atomicAdd(reinterpret_cast<float4*>(address),
              float4{values[0], values[1], values[2], values[3]});
  } else {
    atomicAdd(address, values[0]);
  }
#else
  SPLAT_UNROLL
  for (int i = 0; i < kCount; ++i) {
    if (values[i] != 0) atomicAdd(address + i, values[i]);
  }
#endif
}

// Raises four words of global memory atomically, each to at least its value's upper half. That is
// the sign and exponent of a float, and none of the values may be negative or NaN.
SPLAT_DEVICE void raise_to(uint32_t* address, const uint32_t (&values)[4]) {
  constexpr uint32_t kUpperHalf = 0xffff0000u;
#if __CUDA_ARCH__ >= 900
  // The only maximum that takes a vector is that of half-precision numbers.
  asm volatile("red.global.max.noftz.v4.bf16x2 [%0], {%1, %2, %3, %4};" ::"l"(address),
               "r"(values[0] & kUpperHalf), "r"(values[1] & kUpperHalf),
               "r"(values[2] & kUpperHalf), "r"(values[3] & kUpperHalf)
               : "memory");
#else
  SPLAT_UNROLL
  for (int i = 0; i < 4; ++i) {
    if (values[i] != 0) atomicMax(address + i, values[i] & kUpperHalf);
  }
#endif
}

}  // namespace jax_splat
