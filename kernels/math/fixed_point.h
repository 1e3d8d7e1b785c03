// Floats as 64-bit integers, whose sum does not depend on the order of its terms.
#pragma once

#include "math/portable.h"

namespace jax_splat {

// Orders as the magnitudes do, with infinity and then NaN above the rest.
SPLAT_INLINE uint32_t magnitude_bits(float x) { return bit_cast<uint32_t>(x) & 0x7fffffffu; }

// The bits that each of `terms` terms may fill, so that their sum stays within 2⁶².
inline int bits_per_term(int64_t terms) {
  int bits = 62;
  for (; terms > 1; terms = divide_up<int64_t>(terms, 2)) --bits;
  return bits;
}

// The unit of one sum: a power of two that lets its largest term fill `bits` bits.
class FixedPoint {
 public:
  // `bound` is the greatest `magnitude_bits` among the terms.
  SPLAT_INLINE FixedPoint(uint32_t bound, int bits)
      : is_finite_(bound < magnitude_bits(INFINITY)),
        shift_(bits + (kBias - 1) - static_cast<int>(bound >> kMantissaBits)) {}

  // In two's complement, so that sums may wrap.
  SPLAT_INLINE unsigned long long encode(float term) const {
    return llrintf(is_finite_ ? shifted(term, shift_) : 0.0f);
  }

  SPLAT_INLINE float decode(unsigned long long sum) const {
    return is_finite_ ? shifted(static_cast<long long>(sum), -shift_) : NAN;
  }

 private:
  static constexpr int kBias = 127, kMantissaBits = 23;

  // x·2^shift, in two steps since that power may lie outside a float's range.
  SPLAT_INLINE static float shifted(float x, int shift) {
    const auto power = [](int exponent) SPLAT_LAMBDA {
      return bit_cast<float>((exponent + kBias) << kMantissaBits);
    };
    return x * power(shift >> 1) * power(shift - (shift >> 1));
  }

  bool is_finite_;
  int shift_;
};

}  // namespace jax_splat
