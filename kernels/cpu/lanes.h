// A vector of SPLAT_LANES lanes, and what blending needs of it beyond arithmetic.
#pragma once

#include "math/portable.h"

namespace jax_splat {
// Each width is compiled for its own instruction set, so nothing here may be shared by the linker.
namespace {

constexpr int kLanes = SPLAT_LANES;

typedef float Lanes __attribute__((vector_size(4 * kLanes)));
typedef uint32_t Bits __attribute__((vector_size(4 * kLanes)));

SPLAT_INLINE float& lane_of(Lanes& lanes, int lane) {
  return reinterpret_cast<float*>(&lanes)[lane];
}

// value_at(lane) in each lane.
template <class Vector, class ValueAt>
SPLAT_INLINE Vector by_lane(ValueAt value_at) {
  decltype(value_at(0)) values[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = value_at(lane);
  Vector vector;
  memcpy(&vector, values, sizeof(vector));
  return vector;
}

// Combines lanes pairwise, halving the vector each time.
template <int kWidth = kLanes, class Vector, class Combine>
SPLAT_INLINE float fold(Vector vector, Combine combine) {
  if constexpr (kWidth == 1) {
    return bit_cast<float>(vector);
  } else {
    typedef float Half __attribute__((vector_size(2 * kWidth)));
    Half low, high;
    memcpy(&low, &vector, sizeof(Half));
    memcpy(&high, reinterpret_cast<const char*>(&vector) + sizeof(Half), sizeof(Half));
    return fold<kWidth / 2>(combine(low, high), combine);
  }
}

SPLAT_INLINE float sum_of(Lanes lanes) {
  return fold(lanes, [](auto a, auto b) { return a + b; });
}

SPLAT_INLINE float greatest_of(Lanes lanes) {
  return fold(lanes, [](auto a, auto b) { return a > b ? a : b; });
}

// 2^x to two float32 steps. Below the least weight that is drawn it levels off, and avoids
// denormals.
SPLAT_INLINE Lanes exp2(Lanes x) {
  x = clamp(x, broadcast<Lanes>(-24), broadcast<Lanes>(16));
  // Adding 1.5·2²³ rounds to a whole number and leaves it in the low bits.
  const Lanes shifted = x + 12582912.0f;
  const Lanes f = x - (shifted - 12582912.0f);
  const Lanes tail = 0.05550713f + f * (0.00967554f + f * 0.00132765f);
  const Lanes power = 1.00000007f + f * (0.69314697f + f * (0.24022120f + f * tail));
  return bit_cast<Lanes>(bit_cast<Bits>(power) + (bit_cast<Bits>(shifted) << 23));
}

}  // namespace
}  // namespace jax_splat
