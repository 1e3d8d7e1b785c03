// Affine maps of space, and the rigid motions that a constant twist gives.
#pragma once

#include "math/dual.h"

namespace jax_splat {

// x → linear·x + shift. Also holds the gradient of that.
template <class Real>
struct Affine {
  Matrix3<Real> linear;
  Vector3<Real> shift;

  SPLAT_INLINE static Affine identity() {
    return {{{1.0f, 0.0f, 0.0f}, {0.0f, 1.0f, 0.0f}, {0.0f, 0.0f, 1.0f}}, {0.0f, 0.0f, 0.0f}};
  }

  // The order of roundings is spelled out, so that every platform sorts by the same depths.
  SPLAT_INLINE Vector3<Real> operator()(Vector3<Real> point) const {
    const Vector3<Real> z = linear.z;
    return {dot(linear.x, point) + shift.x, dot(linear.y, point) + shift.y,
            exact_fma(z.x, point.x, exact_fma(z.y, point.y, exact_fma(z.z, point.z, shift.z)))};
  }

  // The point that it takes to zero. An optimised or scaled pose is no exact rotation, so this is
  // the true inverse.
  SPLAT_INLINE Vector3<Real> origin() const { return -(shift * inverse_transpose(linear)); }

  friend SPLAT_INLINE Affine operator+(const Affine& a, const Affine& b) {
    return {a.linear + b.linear, a.shift + b.shift};
  }
  friend SPLAT_INLINE Real dot(const Affine& a, const Affine& b) {
    return dot(a.linear.x, b.linear.x) + dot(a.linear.y, b.linear.y) + dot(a.linear.z, b.linear.z) +
           dot(a.shift, b.shift);
  }
};

// Adds to the gradient of the map, and returns that of the point.
SPLAT_INLINE Vec3 apply_backward(const Affine<float>& map, Vec3 point, Vec3 d,
                                 Affine<float>& d_map) {
  d_map = d_map + Affine<float>{outer(d, point), d};
  return d * map.linear;
}

SPLAT_INLINE void origin_backward(const Affine<float>& map, Vec3 d, Affine<float>& d_map) {
  apply_backward(map, map.origin(), -(inverse_transpose(map.linear) * d), d_map);
}

template <class Real>
struct Twist {
  Vector3<Real> velocity, spin;

  // Of a point that it carries along.
  SPLAT_INLINE Vector3<Real> velocity_at(Vector3<Real> point) const {
    return cross(spin, point) + velocity;
  }
};

// exp(time·twist), by Rodrigues' formula.
template <class Real>
class Screw {
 public:
  SPLAT_INLINE Screw(const Twist<Real>& twist, Real time) : twist_(twist), time_(time) {
    const Real squared = time * time * dot(twist.spin, twist.spin);
    // (1 − cos φ)/φ² and (φ − sin φ)/φ³, which cancel for a small angle φ.
    if (squared < 0.25f) {
      bend_ = 0.5f - squared * (1.0f / 24 - squared * (1.0f / 720 - squared * (1.0f / 40320)));
      curl_ = 1.0f / 6 - squared * (1.0f / 120 - squared * (1.0f / 5040));
    } else {
      const Real angle = sqrt(squared);
      bend_ = (1.0f - cos(angle)) / squared;
      curl_ = (angle - sin(angle)) / (squared * angle);
    }
    bend_ = time * time * bend_, curl_ = time * time * time * curl_;
  }

  SPLAT_INLINE Vector3<Real> operator()(Vector3<Real> point) const {
    return point + path(twist_.velocity_at(point));
  }

  // The map, and then this motion.
  SPLAT_INLINE Affine<Real> after(const Affine<Real>& map) const {
    return {turned(map.linear), (*this)(map.shift)};
  }

  // The rotation alone, times a matrix or a vector.
  SPLAT_INLINE Matrix3<Real> turned(const Matrix3<Real>& m) const {
    const Matrix3<Real> columns = transpose(m);
    return transpose(Matrix3<Real>{turned(columns.x), turned(columns.y), turned(columns.z)});
  }
  SPLAT_INLINE Vector3<Real> turned(Vector3<Real> v) const {
    return v + path(cross(twist_.spin, v));
  }

 private:
  // How far something gets that starts at this velocity.
  SPLAT_INLINE Vector3<Real> path(Vector3<Real> velocity) const {
    const Vector3<Real> inwards = cross(twist_.spin, velocity);
    return time_ * velocity + bend_ * inwards + curl_ * cross(twist_.spin, inwards);
  }

  Twist<Real> twist_;
  Real time_, bend_, curl_;
};

}  // namespace jax_splat
