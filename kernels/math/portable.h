// The few spellings that differ between the host and the device.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

// Always inlined: the CPU blend is compiled once per instruction set, and the linker must never
// pick an AVX-512 copy of a shared function for everyone.
#ifdef __CUDACC__
#define SPLAT_LAMBDA
#define SPLAT_INLINE __host__ __device__ __forceinline__
#define SPLAT_CALLED_ON_HOST SPLAT_INLINE
#define SPLAT_UNROLL _Pragma("unroll")
#define SPLAT_NO_UNROLL _Pragma("unroll 1")
#define SPLAT_HOST_OR_DEVICE_VISITOR _Pragma("nv_exec_check_disable")
#else
#define SPLAT_LAMBDA __attribute__((always_inline))
#define SPLAT_INLINE inline __attribute__((always_inline))
// For large code with many callers, which would take long to compile if inlined. It is static, or
// the linker might keep the copy of an instruction set that this processor lacks.
#define SPLAT_CALLED_ON_HOST static __attribute__((noinline, unused))
#define SPLAT_UNROLL _Pragma("GCC unroll 32")
#define SPLAT_NO_UNROLL _Pragma("GCC unroll 1")
#define SPLAT_HOST_OR_DEVICE_VISITOR
#endif

namespace jax_splat {

template <class T>
SPLAT_INLINE constexpr T min(T a, T b) {
  return a < b ? a : b;
}

template <class T>
SPLAT_INLINE T max(T a, T b) {
  return a > b ? a : b;
}

#ifdef __CUDA_ARCH__
SPLAT_INLINE float min(float a, float b) { return fminf(a, b); }
SPLAT_INLINE float max(float a, float b) { return fmaxf(a, b); }
#endif

// A NaN becomes `low`.
template <class T>
SPLAT_INLINE T clamp(T value, T low, T high) {
  return min(max(value, low), high);
}

template <class T>
SPLAT_INLINE constexpr T divide_up(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

// a·b + c, with one rounding wherever the hardware has it.
template <class Real>
SPLAT_INLINE Real fma(Real a, Real b, Real c) {
  return a * b + c;
}

template <class Real>
SPLAT_INLINE Real reciprocal(Real x) {
  return 1.0f / x;
}

template <class Real>
SPLAT_INLINE Real abs(Real x) {
  return max(x, -x);
}

SPLAT_INLINE float abs(float x) { return fabsf(x); }

#ifdef __CUDA_ARCH__
SPLAT_INLINE float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));  // `__fdividef` takes a second instruction.
  return x;
}
SPLAT_INLINE float fma(float a, float b, float c) { return fmaf(a, b, c); }
SPLAT_INLINE float rsqrt(float x) { return rsqrtf(x); }
SPLAT_INLINE float log2(float x) { return __log2f(x); }
// The exact ones keep a table in local memory, for huge angles.
SPLAT_INLINE float sin(float x) { return __sinf(x); }
SPLAT_INLINE float cos(float x) { return __cosf(x); }
#else
SPLAT_INLINE float rsqrt(float x) { return 1.0f / sqrtf(x); }
SPLAT_INLINE float log2(float x) { return log2f(x); }
SPLAT_INLINE float sin(float x) { return sinf(x); }
SPLAT_INLINE float cos(float x) { return cosf(x); }
#endif

// Under the names that dual numbers have too.
SPLAT_INLINE float sqrt(float x) { return sqrtf(x); }
SPLAT_INLINE float exp(float x) { return expf(x); }
SPLAT_INLINE float atan2(float y, float x) { return atan2f(y, x); }
SPLAT_INLINE float exact_fma(float a, float b, float c) { return fmaf(a, b, c); }
SPLAT_INLINE float scalar(float x) { return x; }

// The float in every lane. Subtracting zero is exact, so it compiles to a broadcast.
template <class Real>
SPLAT_INLINE Real broadcast(float value) {
  return value - Real{};
}

SPLAT_INLINE bool is_finite(float x) { return fabsf(x) < INFINITY; }

template <class To, class From>
SPLAT_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

}  // namespace jax_splat
