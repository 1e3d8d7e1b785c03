// The three types that a float array may be stored in. Arithmetic is always float32.
#pragma once

#include "math/portable.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace jax_splat {

enum class Precision : int32_t { kFloat32, kFloat16, kBfloat16 };

struct Float16 {
  uint16_t bits;
};

struct Bfloat16 {
  uint16_t bits;
};

SPLAT_INLINE int bytes_per_number(Precision precision) {
  return precision == Precision::kFloat32 ? 4 : 2;
}

// Calls `run` with a value of the stored type.
template <class Run>
SPLAT_INLINE auto with_stored_type(Precision precision, Run run) {
  if (precision == Precision::kFloat32) return run(float{});
  if (precision == Precision::kFloat16) return run(Float16{});
  return run(Bfloat16{});
}

SPLAT_INLINE float widen(float x) { return x; }
SPLAT_INLINE float widen(Bfloat16 x) { return bit_cast<float>(uint32_t{x.bits} << 16); }

SPLAT_INLINE float widen(Float16 x) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(x.bits));
#else
  const uint32_t magnitude = x.bits & 0x7fff;
  const uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
  const float size = magnitude < 0x400 ? magnitude * 0x1p-24f
                                       : bit_cast<float>((magnitude << 13) + (rebias << 23));
  return bit_cast<float>(bit_cast<uint32_t>(size) | (x.bits & 0x8000u) << 16);
#endif
}

// Drops the low bits of a number, to nearest with ties to even.
SPLAT_INLINE uint16_t rounded_shift(uint32_t bits, int dropped) {
  return (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

SPLAT_INLINE void narrow(float x, float& to) { to = x; }

SPLAT_INLINE void narrow(float x, Bfloat16& to) {
  to.bits = x != x ? 0x7fc0 : rounded_shift(bit_cast<uint32_t>(x), 16);
}

SPLAT_INLINE void narrow(float x, Float16& to) {
#ifdef __CUDA_ARCH__
  to.bits = __half_as_ushort(__float2half_rn(x));
#else
  const float size = fabsf(x);
  // Adding a half rounds a subnormal to a multiple of 2⁻²⁴, and leaves that in the low bits.
  const uint16_t magnitude =
      x != x             ? 0x7e00
      : size >= 65536.0f ? 0x7c00
      : size < 0x1p-14f  ? static_cast<uint16_t>(bit_cast<uint32_t>(size + 0.5f))
                         : rounded_shift(bit_cast<uint32_t>(size) - ((127u - 15) << 23), 13);
  to.bits = magnitude | (bit_cast<uint32_t>(x) >> 16 & 0x8000);
#endif
}

}  // namespace jax_splat
