// Dual numbers. A formula that is written over a number type gives its derivative when run on them.
#pragma once

#include "math/vector.h"

namespace jax_splat {

// `Real` is a float, or another dual number for a second derivative.
template <class Real>
struct Dual {
  Real value, tangent;

  Dual() = default;
  SPLAT_INLINE Dual(float constant) : value(constant), tangent(0.0f) {}
  SPLAT_INLINE Dual(Real value, Real tangent) : value(value), tangent(tangent) {}

  friend SPLAT_INLINE Dual operator-(Dual a) { return {-a.value, -a.tangent}; }
  friend SPLAT_INLINE Dual operator+(Dual a, Dual b) {
    return {a.value + b.value, a.tangent + b.tangent};
  }
  friend SPLAT_INLINE Dual operator-(Dual a, Dual b) { return a + -b; }
  friend SPLAT_INLINE Dual operator*(Dual a, Dual b) {
    return {a.value * b.value, a.tangent * b.value + a.value * b.tangent};
  }
  friend SPLAT_INLINE Dual operator/(Dual a, Dual b) {
    const Real quotient = a.value / b.value;
    return {quotient, (a.tangent - quotient * b.tangent) / b.value};
  }
  friend SPLAT_INLINE Dual exact_fma(Dual a, Dual b, Dual c) {
    return {exact_fma(a.value, b.value, c.value), (a * b + c).tangent};
  }

  // A compiler may not drop a sum or a product with a tangent of zero, so constants have their own.
  friend SPLAT_INLINE Dual operator+(float a, Dual b) { return {a + b.value, b.tangent}; }
  friend SPLAT_INLINE Dual operator-(float a, Dual b) { return a + -b; }
  friend SPLAT_INLINE Dual operator*(float a, Dual b) { return {a * b.value, a * b.tangent}; }

  friend SPLAT_INLINE float scalar(Dual a) { return scalar(a.value); }

  friend SPLAT_INLINE bool operator<(Dual a, Dual b) { return a.value < b.value; }
  friend SPLAT_INLINE bool operator>(Dual a, Dual b) { return b < a; }

  friend SPLAT_INLINE Dual sqrt(Dual a) {
    const Real root = sqrt(a.value);
    return {root, 0.5f * a.tangent / root};
  }
  // The tangent comes first in the product, so that no cube underflows.
  friend SPLAT_INLINE Dual rsqrt(Dual a) {
    const Real r = rsqrt(a.value);
    return {r, -0.5f * a.tangent * r * r * r};
  }
  friend SPLAT_INLINE Dual exp(Dual a) { return {exp(a.value), exp(a.value) * a.tangent}; }
  friend SPLAT_INLINE Dual sin(Dual a) { return {sin(a.value), cos(a.value) * a.tangent}; }
  friend SPLAT_INLINE Dual cos(Dual a) { return {cos(a.value), -sin(a.value) * a.tangent}; }
  friend SPLAT_INLINE Dual atan2(Dual y, Dual x) {
    return {atan2(y.value, x.value),
            (x.value * y.tangent - y.value * x.tangent) / (x.value * x.value + y.value * y.value)};
  }
};

// `point` as it moves along one axis at unit speed.
template <class Real>
SPLAT_INLINE Vector3<Dual<Real>> moving_along(int axis, Vector3<Real> point) {
  const auto speed = [&](int own) { return Real(axis == own ? 1.0f : 0.0f); };
  return {{point.x, speed(0)}, {point.y, speed(1)}, {point.z, speed(2)}};
}

// The functions below take a struct of numbers, which is a template over their type.

template <template <class> class Struct>
SPLAT_INLINE Struct<Dual<float>> dual(const Struct<float>& value, const Struct<float>& tangent) {
  constexpr int kCount = sizeof(value) / sizeof(float);
  const Numbers<kCount> values = numbers_of(value), tangents = numbers_of(tangent);
  Numbers<2 * kCount> both;
  SPLAT_UNROLL
  for (int i = 0; i < kCount; ++i)
    both.at[2 * i] = values.at[i], both.at[2 * i + 1] = tangents.at[i];
  return bit_cast<Struct<Dual<float>>>(both);
}

// The float at `kPlace` in each number.
template <int kPlace, template <class> class Struct, class Real>
SPLAT_INLINE Struct<float> part_of(const Struct<Real>& numbers) {
  constexpr int kCount = sizeof(Struct<float>) / sizeof(float);
  const auto all = numbers_of(numbers);
  Numbers<kCount> part;
  SPLAT_UNROLL
  for (int i = 0; i < kCount; ++i) part.at[i] = all.at[i * sizeof(Real) / sizeof(float) + kPlace];
  return bit_cast<Struct<float>>(part);
}

template <class Value>
SPLAT_INLINE auto value_of(const Value& numbers) {
  return part_of<0>(numbers);
}

template <template <class> class Struct>
SPLAT_INLINE Struct<float> tangent_of(const Struct<Dual<float>>& numbers) {
  return part_of<1>(numbers);
}

// A function's derivatives along the first `count` numbers of `at`, and zero for the others.
// `slope` takes dual numbers, and gives the function's tangent.
template <template <class> class Struct, class Slope>
SPLAT_INLINE Struct<float> gradient(const Struct<float>& at, int count, Slope slope) {
  constexpr int kCount = sizeof(at) / sizeof(float);
  Numbers<kCount> found{};
  // No index is known only at run time, which would put an array in a GPU's local memory.
  SPLAT_NO_UNROLL
  for (int along = 0; along < count; ++along) {
    Numbers<kCount> unit;
    SPLAT_UNROLL
    for (int i = 0; i < kCount; ++i) unit.at[i] = i == along && i < count;
    const float own = slope(dual(at, bit_cast<Struct<float>>(unit)));
    SPLAT_UNROLL
    for (int i = 0; i < kCount; ++i) found.at[i] = i == along && i < count ? own : found.at[i];
  }
  return bit_cast<Struct<float>>(found);
}

}  // namespace jax_splat
