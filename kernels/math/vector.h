// Small vectors and matrices.
#pragma once

#include "math/portable.h"

namespace jax_splat {

template <class Real>
struct Vector2 {
  Real x, y;

  friend SPLAT_INLINE Vector2 operator+(Vector2 a, Vector2 b) { return {a.x + b.x, a.y + b.y}; }
  friend SPLAT_INLINE Vector2 operator*(Real s, Vector2 a) { return {s * a.x, s * a.y}; }
  friend SPLAT_INLINE Real dot(Vector2 a, Vector2 b) { return a.x * b.x + a.y * b.y; }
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
  friend SPLAT_INLINE Vector3 hadamard(Vector3 a, Vector3 b) {
    return {a.x * b.x, a.y * b.y, a.z * b.z};
  }
  friend SPLAT_INLINE Vector3 cross(Vector3 a, Vector3 b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
  }
};

// Matrices are named by their rows.
template <class Real>
struct Matrix23 {
  Vector3<Real> x, y;

  friend SPLAT_INLINE Vector2<Real> operator*(Matrix23 m, Vector3<Real> v) {
    return {dot(m.x, v), dot(m.y, v)};
  }
};

template <class Real>
struct Matrix3 {
  using Row = Vector3<Real>;

  Row x, y, z;

  friend SPLAT_INLINE Matrix3 operator+(Matrix3 a, Matrix3 b) {
    return {a.x + b.x, a.y + b.y, a.z + b.z};
  }
  friend SPLAT_INLINE Matrix3 operator*(Real s, Matrix3 m) { return {s * m.x, s * m.y, s * m.z}; }
  // m·v
  friend SPLAT_INLINE Row operator*(Matrix3 m, Row v) {
    return {dot(m.x, v), dot(m.y, v), dot(m.z, v)};
  }
  // vᵀ·m
  friend SPLAT_INLINE Row operator*(Row v, Matrix3 m) { return v.x * m.x + v.y * m.y + v.z * m.z; }
  friend SPLAT_INLINE Matrix3 operator*(Matrix3 a, Matrix3 b) {
    return {a.x * b, a.y * b, a.z * b};
  }

  friend SPLAT_INLINE Matrix3 transpose(Matrix3 m) {
    return {{m.x.x, m.y.x, m.z.x}, {m.x.y, m.y.y, m.z.y}, {m.x.z, m.y.z, m.z.z}};
  }
  // The inverse transpose times the determinant, which a singular matrix has too.
  friend SPLAT_INLINE Matrix3 cofactors(Matrix3 m) {
    return {cross(m.y, m.z), cross(m.z, m.x), cross(m.x, m.y)};
  }
  friend SPLAT_INLINE Matrix3 inverse_transpose(Matrix3 m) {
    return (1.0f / dot(m.x, cross(m.y, m.z))) * cofactors(m);
  }
};

using Vec2 = Vector2<float>;
using Vec3 = Vector3<float>;
using Mat23 = Matrix23<float>;
using Mat3 = Matrix3<float>;

template <class Real>
struct SymmetricMatrix2 {
  Real xx, xy, yy;
};

using Symmetric2 = SymmetricMatrix2<float>;

template <int kCount>
struct Numbers {
  float at[kCount];
};

// The floats of a struct that holds nothing else.
template <class Value>
SPLAT_INLINE auto numbers_of(const Value& value) {
  Numbers<sizeof(Value) / sizeof(float)> numbers;
  memcpy(&numbers, &value, sizeof(Value));
  return numbers;
}

// sum += scale·term, for a struct of floats.
template <class Value>
SPLAT_INLINE void add_scaled(Value& sum, float scale, const Value& term) {
  auto numbers = numbers_of(sum);
  const auto terms = numbers_of(term);
  SPLAT_UNROLL
  for (size_t i = 0; i < sizeof(Value) / sizeof(float); ++i) numbers.at[i] += scale * terms.at[i];
  sum = bit_cast<Value>(numbers);
}

// Moves as one 16-byte access.
struct alignas(16) Quad {
  float at[4];
};

// From an array that keeps only the first `count` quads of each row. The others are zero.
template <class Value>
SPLAT_INLINE Value load_quads(const Quad* rows, int64_t row, int count) {
  constexpr int kQuads = sizeof(Value) / sizeof(Quad);
  Quad quads[kQuads];
  SPLAT_UNROLL
  for (int i = 0; i < kQuads; ++i) quads[i] = i < count ? rows[row * count + i] : Quad{};
  Value value;
  memcpy(&value, quads, sizeof(Value));
  return value;
}

template <class Value>
SPLAT_INLINE void store_quads(Quad* rows, int64_t row, int count, const Value& value) {
  constexpr int kQuads = sizeof(Value) / sizeof(Quad);
  Quad quads[kQuads];
  memcpy(quads, &value, sizeof(Value));
  SPLAT_UNROLL
  for (int i = 0; i < kQuads; ++i) {
    if (i < count) rows[row * count + i] = quads[i];
  }
}

SPLAT_INLINE Mat3 outer(Vec3 a, Vec3 b) { return {a.x * b, a.y * b, a.z * b}; }

SPLAT_INLINE Mat3 cofactors_backward(Mat3 m, Mat3 d) {
  return {cross(m.y, d.z) + cross(d.y, m.z), cross(m.z, d.x) + cross(d.z, m.x),
          cross(m.x, d.y) + cross(d.x, m.y)};
}

SPLAT_INLINE float length(Vec3 v) { return sqrtf(dot(v, v)); }

// 1/|v|, or 0 for a zero vector.
template <class Real>
SPLAT_INLINE Real inverse_length(Vector3<Real> v) {
  const Real squared = dot(v, v), inverse = rsqrt(squared);
  return squared > 0.0f ? inverse : Real(0.0f);
}

// The gradient of `v`, from that of v/|v|.
SPLAT_INLINE Vec3 normalize_backward(Vec3 v, Vec3 d) {
  const Vec3 unit = inverse_length(v) * v;
  return inverse_length(v) * (d - dot(d, unit) * unit);
}

SPLAT_INLINE bool is_finite(Vec2 v) { return is_finite(v.x) & is_finite(v.y); }
SPLAT_INLINE bool is_finite(Vec3 v) { return is_finite(v.x) & is_finite(v.y) & is_finite(v.z); }

// A NaN counts as not zero.
SPLAT_INLINE bool is_zero(Vec2 v) { return (v.x == 0) & (v.y == 0); }
SPLAT_INLINE bool is_zero(Vec3 v) { return (v.x == 0) & (v.y == 0) & (v.z == 0); }

}  // namespace jax_splat
