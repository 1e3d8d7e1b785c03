// OpenCV's distortions: maps of the image's plane, which follow an ideal lens.
#pragma once

#include "lenses/lens.h"

namespace jax_splat {

// 1 + a·s + b·s² + c·s³ + d·s⁴, with its slope as the tangent.
template <class Real>
SPLAT_INLINE Dual<Real> polynomial(Real s, Real a, Real b, Real c) {
  return {1.0f + s * (a + s * (b + s * c)), a + s * (2.0f * b + s * (3.0f * c))};
}

template <class Real>
SPLAT_INLINE Dual<Real> polynomial(Real s, Real a, Real b, Real c, Real d) {
  const Dual<Real> cubic = polynomial(s, a, b, c);
  const Real cubed = d * s * s * s;
  return {cubic.value + cubed * s, cubic.tangent + 4.0f * cubed};
}

template <class Real>
struct Distorted {
  Vector2<Real> place;
  SymmetricMatrix2<Real> jacobian;
  Real stretch;

  // `factor` is a function of the squared radius, with its slope.
  SPLAT_INLINE static Distorted radial(Vector2<Real> at, Dual<Real> factor) {
    const Vector2<Real> slope = (2.0f * factor.tangent) * at;
    return {factor.value * at,
            {factor.value + slope.x * at.x, slope.x * at.y, factor.value + slope.y * at.y},
            factor.value};
  }

  SPLAT_INLINE Matrix23<Real> times(const Matrix23<Real>& m) const {
    return {jacobian.xx * m.x + jacobian.xy * m.y, jacobian.xy * m.x + jacobian.yy * m.y};
  }

  // Just past the fold the map mirrors. Further out it may turn again, which `fold` rules out.
  SPLAT_INLINE bool is_unfolded(Vec2 at, float fold) const {
    return (dot(at, at) < fold) & (jacobian.xx * jacobian.yy > jacobian.xy * jacobian.xy);
  }
};

}  // namespace jax_splat
