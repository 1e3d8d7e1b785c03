// View-dependent colour from spherical harmonics, in the basis of 3DGS PLY files.
#pragma once

#include "math/precision.h"
#include "math/vector.h"

namespace jax_splat {

// Functions here take the number of coefficients, K = (degree + 1)².

// Numbers in a row of `Harmonics.rest`.
SPLAT_INLINE constexpr int rest_floats(int coefficients) { return 3 * (coefficients - 1); }

// The normalisation of each polynomial, named by degree and order.
constexpr float kY0 = 0.28209479177387814f;
constexpr float kY1 = 0.4886025119029199f;
constexpr float kY20 = 0.31539156525252005f, kY21 = 1.0925484305920792f;
constexpr float kY22 = 0.5462742152960396f;
constexpr float kY30 = 0.3731763325901154f, kY31 = 0.4570457994644658f;
constexpr float kY32 = 1.445305721320277f, kY33 = 0.5900435899266435f;

// Calls visit(k, Yₖ, ∇Yₖ) for k from 1 to K − 1. What a caller ignores is never computed.
template <int K, class Visit>
SPLAT_INLINE void for_each_harmonic(Vec3 direction, Visit visit) {
  const float x = direction.x, y = direction.y, z = direction.z;
  if constexpr (K > 1) {
    visit(1, -kY1 * y, Vec3{0, -kY1, 0});
    visit(2, kY1 * z, Vec3{0, 0, kY1});
    visit(3, -kY1 * x, Vec3{-kY1, 0, 0});
  }
  if constexpr (K > 4) {
    const float xy = x * y, zz = z * z, saddle = x * x - y * y;
    visit(4, kY21 * xy, Vec3{kY21 * y, kY21 * x, 0});
    visit(5, -kY21 * y * z, Vec3{0, -kY21 * z, -kY21 * y});
    visit(6, kY20 * (3 * zz - 1), Vec3{0, 0, 6 * kY20 * z});
    visit(7, -kY21 * x * z, Vec3{-kY21 * z, 0, -kY21 * x});
    visit(8, kY22 * saddle, Vec3{2 * kY22 * x, -2 * kY22 * y, 0});
    if constexpr (K > 9) {
      const float band = kY31 * (1 - 5 * zz);
      visit(9, -kY33 * y * (3 * x * x - y * y), Vec3{-6 * kY33 * xy, -3 * kY33 * saddle, 0});
      visit(10, 2 * kY32 * xy * z, (2 * kY32) * Vec3{y * z, x * z, xy});
      visit(11, band * y, Vec3{0, band, -10 * kY31 * y * z});
      visit(12, kY30 * z * (5 * zz - 3), Vec3{0, 0, kY30 * (15 * zz - 3)});
      visit(13, band * x, Vec3{band, 0, -10 * kY31 * x * z});
      visit(14, kY32 * z * saddle, kY32 * Vec3{2 * x * z, -2 * y * z, saddle});
      visit(15, -kY33 * x * (x * x - 3 * y * y), Vec3{-3 * kY33 * saddle, 6 * kY33 * xy, 0});
    }
  }
}

template <class Stored>
SPLAT_INLINE Vec3 coefficient(const Stored* rest, int k) {
  return {widen(rest[3 * k - 3]), widen(rest[3 * k - 2]), widen(rest[3 * k - 1])};
}

template <int K, class Stored>
SPLAT_INLINE Vec3 unclamped_color(Vec3 base, const Stored* rest, Vec3 direction,
                                  float grey = 0.5f) {
  Vec3 sum = kY0 * base + Vec3{grey, grey, grey};
  for_each_harmonic<K>(direction,
                       [&](int k, float value, Vec3) { sum = sum + value * coefficient(rest, k); });
  return sum;
}

// `ray` runs from the camera to the mean. Whatever is not finite stays so.
template <int K, class Stored>
SPLAT_INLINE Vec3 shade(Vec3 base, const Stored* rest, Vec3 ray) {
  const Vec3 sum = unclamped_color<K>(base, rest, inverse_length(ray) * ray);
  return is_finite(sum) ? Vec3{max(sum.x, 0.0f), max(sum.y, 0.0f), max(sum.z, 0.0f)} : sum;
}

// Adds to the gradients of all K coefficients, and returns the gradient of `ray`.
template <int K, class Stored>
SPLAT_INLINE Vec3 shade_backward(Vec3 base, const Stored* rest, Vec3 ray, Vec3 d,
                                 Vec3 (&d_coefficients)[K]) {
  const Vec3 direction = inverse_length(ray) * ray;
  const Vec3 sum = unclamped_color<K>(base, rest, direction);
  d = {sum.x < 0 ? 0 : d.x, sum.y < 0 ? 0 : d.y, sum.z < 0 ? 0 : d.z};
  d_coefficients[0] = d_coefficients[0] + kY0 * d;
  Vec3 d_direction{};
  for_each_harmonic<K>(direction, [&](int k, float value, Vec3 slope) {
    d_coefficients[k] = d_coefficients[k] + value * d;
    d_direction = d_direction + dot(coefficient(rest, k), d) * slope;
  });
  return normalize_backward(ray, d_direction);
}

// `t_rest` may be null.
template <int K, class Stored>
SPLAT_CALLED_ON_HOST Vec3 shade_tangent(Vec3 base, const Stored* rest, Vec3 ray, Vec3 t_base,
                                        const Stored* t_rest, Vec3 t_ray) {
  // Normalising has a symmetric derivative.
  const Vec3 direction = inverse_length(ray) * ray, t_direction = normalize_backward(ray, t_ray);
  Vec3 t = t_rest ? unclamped_color<K>(t_base, t_rest, direction, 0) : kY0 * t_base;
  for_each_harmonic<K>(direction, [&](int k, float, Vec3 slope) {
    t = t + dot(slope, t_direction) * coefficient(rest, k);
  });
  const Vec3 sum = unclamped_color<K>(base, rest, direction);
  return {sum.x < 0 ? 0 : t.x, sum.y < 0 ? 0 : t.y, sum.z < 0 ? 0 : t.z};
}

}  // namespace jax_splat
