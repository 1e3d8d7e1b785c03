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

}  // namespace jax_splat
