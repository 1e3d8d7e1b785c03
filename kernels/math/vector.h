// Small vectors and matrices.
#pragma once

#include "math/portable.h"

namespace jax_splat {

template <class Real>
struct Vector2 {
  Real x, y;

  friend SPLAT_INLINE Vector2 operator+(Vector2 a, Vector2 b) { return {a.x + b.x, a.y + b.y}; }
  friend SPLAT_INLINE Vector2 operator*(Real s, Vector2 a) { return {s * a.x, s * a.y}; }
};

template <class Real>
struct Vector3 {
  Real x, y, z;

  friend SPLAT_INLINE Vector3 operator+(Vector3 a, Vector3 b) {
    return {a.x + b.x, a.y + b.y, a.z + b.z};
  }
  friend SPLAT_INLINE Vector3 operator-(Vector3 a, Vector3 b) {
    return {a.x - b.x, a.y - b.y, a.z - b.z};
  }
  friend SPLAT_INLINE Vector3 operator-(Vector3 a) { return {-a.x, -a.y, -a.z}; }
  friend SPLAT_INLINE Vector3 operator*(Real s, Vector3 a) { return {s * a.x, s * a.y, s * a.z}; }
  friend SPLAT_INLINE Real dot(Vector3 a, Vector3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
};

// Matrices are named by their rows.
template <class Real>
struct Matrix23 {
  Vector3<Real> x, y;
};

using Vec2 = Vector2<float>;
using Vec3 = Vector3<float>;
using Mat23 = Matrix23<float>;

struct Mat3 {
  Vec3 x, y, z;
};

struct Symmetric2 {
  float xx, xy, yy;
};

template <int kCount>
struct Numbers {
  float at[kCount];
};

// Moves as one 16-byte access.
struct alignas(16) Quad {
  float at[4];
};

SPLAT_INLINE Mat3 operator+(Mat3 a, Mat3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }

SPLAT_INLINE Vec3 hadamard(Vec3 a, Vec3 b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }

SPLAT_INLINE Vec3 cross(Vec3 a, Vec3 b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

SPLAT_INLINE Mat3 outer(Vec3 a, Vec3 b) { return {a.x * b, a.y * b, a.z * b}; }

// m·v
SPLAT_INLINE Vec3 operator*(Mat3 m, Vec3 v) { return {dot(m.x, v), dot(m.y, v), dot(m.z, v)}; }

SPLAT_INLINE Vec2 operator*(Mat23 m, Vec3 v) { return {dot(m.x, v), dot(m.y, v)}; }

// vᵀ·m
SPLAT_INLINE Vec3 operator*(Vec3 v, Mat3 m) { return v.x * m.x + v.y * m.y + v.z * m.z; }

SPLAT_INLINE Mat3 inverse_transpose(Mat3 m) {
  const float scale = 1.0f / dot(m.x, cross(m.y, m.z));
  return {scale * cross(m.y, m.z), scale * cross(m.z, m.x), scale * cross(m.x, m.y)};
}

SPLAT_INLINE bool is_finite(Vec2 v) { return is_finite(v.x) & is_finite(v.y); }
SPLAT_INLINE bool is_finite(Vec3 v) { return is_finite(v.x) & is_finite(v.y) & is_finite(v.z); }

// A NaN counts as not zero.
SPLAT_INLINE bool is_zero(Vec2 v) { return (v.x == 0) & (v.y == 0); }
SPLAT_INLINE bool is_zero(Vec3 v) { return (v.x == 0) & (v.y == 0) & (v.z == 0); }

}  // namespace jax_splat
