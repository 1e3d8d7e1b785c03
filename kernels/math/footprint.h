// A Gaussian's 2D covariance C, held as a whitening W with WᵀW = C⁻¹.
//
// The usual conic (a, b, c) cancels in float32 for a long thin Gaussian, both in ac − b² and in
// aδx² + 2bδxδy + cδy². |Wδ|² is a sum of squares and does not. For the same reason gradients
// travel in whitened coordinates z = Wδ.
#pragma once

#include "math/vector.h"

namespace jax_splat {

// Upper triangular: z = (xx·δx + xy·δy, yy·δy).
struct Whitening {
  float xx, xy, yy;
};

SPLAT_INLINE Mat23 operator*(Whitening w, Mat23 m) { return {w.xx * m.x + w.xy * m.y, w.yy * m.y}; }

SPLAT_INLINE Vec2 operator*(Whitening w, Vec2 v) { return {w.xx * v.x + w.xy * v.y, w.yy * v.y}; }

SPLAT_INLINE Whitening operator*(float scale, Whitening w) {
  return {scale * w.xx, scale * w.xy, scale * w.yy};
}

// Wᵀ·m
SPLAT_INLINE Mat23 transposed_times(Whitening w, Mat23 m) {
  return {w.xx * m.x, w.xy * m.x + w.yy * m.y};
}

SPLAT_INLINE Vec2 transposed_times(Whitening w, Vec2 v) {
  return {w.xx * v.x, w.xy * v.x + w.yy * v.y};
}

SPLAT_INLINE Whitening inverse(Whitening w) {
  const float xx = 1.0f / w.xx, yy = 1.0f / w.yy;
  return {xx, -w.xy * xx * yy, yy};
}

// scale·W·S·Wᵀ
SPLAT_INLINE Symmetric2 sandwich(float scale, Whitening w, Symmetric2 s) {
  const Vec2 row{w.xx * s.xx + w.xy * s.xy, w.xx * s.xy + w.xy * s.yy};
  return {scale * (row.x * w.xx + row.y * w.xy), scale * row.y * w.yy, scale * w.yy * s.yy * w.yy};
}

struct Footprint {
  Whitening whitening;
  Vec2 variance;  // The diagonal of C.
  float determinant;
  float sharp_determinant;  // Before blurring.
};

// C = spread·spreadᵀ + blur·I, where `spread` holds the ellipsoid's axes in pixels.
SPLAT_INLINE Footprint footprint(Mat23 spread, float blur) {
  const Vec3 minors = cross(spread.x, spread.y);
  const float xx = dot(spread.x, spread.x), yy = dot(spread.y, spread.y);
  const float sharp_determinant = dot(minors, minors);
  const float determinant = sharp_determinant + blur * (xx + yy + blur);
  const float down = inverse_sqrt(yy + blur);
  const float across = down * inverse_sqrt(determinant);
  return {{(yy + blur) * across, -dot(spread.x, spread.y) * across, down},
          {xx + blur, yy + blur},
          determinant,
          sharp_determinant};
}

// The factor on opacity that keeps the footprint's integral as it was before blurring.
SPLAT_INLINE float antialiasing(const Footprint& f) {
  return sqrtf(f.sharp_determinant / f.determinant);
}

// `d_shape` is Z in ∂L/∂C = WᵀZW/2. `d_log_antialiasing` is zero without antialiasing.
SPLAT_INLINE Mat23 footprint_backward(Mat23 spread, const Footprint& f, Symmetric2 d_shape,
                                      float d_log_antialiasing) {
  const Mat23 white = f.whitening * spread;
  const float xx = d_shape.xx - d_log_antialiasing, yy = d_shape.yy - d_log_antialiasing;
  const Mat23 d = transposed_times(
      f.whitening, Mat23{xx * white.x + d_shape.xy * white.y, d_shape.xy * white.x + yy * white.y});
  if (d_log_antialiasing == 0) return d;
  const Vec3 d_minors = (d_log_antialiasing / f.sharp_determinant) * cross(spread.x, spread.y);
  return {d.x + cross(spread.y, d_minors), d.y + cross(d_minors, spread.x)};
}

SPLAT_INLINE Symmetric2 conic(Whitening w) {
  return {w.xx * w.xx, w.xx * w.xy, w.xy * w.xy + w.yy * w.yy};
}

// The off-diagonal of a conic's gradient counts b twice, as the quadratic form does.
SPLAT_INLINE Symmetric2 conic_backward(Whitening w, Symmetric2 d_conic) {
  return sandwich(-2.0f, w, {d_conic.xx, 0.5f * d_conic.xy, d_conic.yy});
}

// Not finite unless the conic is positive definite. Rounding can tip a needle's determinant just
// below zero; that is taken for the longest needle that a conic can describe.
SPLAT_INLINE Whitening whiten(Symmetric2 conic) {
  const float slope = conic.xy / conic.xx;
  const float remainder = fmaf(-slope, conic.xy, conic.yy);
  const bool is_rounding = remainder > -1e-6f * conic.yy;
  const float xx = sqrtf(conic.xx);
  return {xx, slope * xx, is_rounding ? sqrtf(greater(remainder, 1e-8f * conic.yy)) : NAN};
}

SPLAT_INLINE Symmetric2 whiten_backward(Whitening w, Symmetric2 d_shape) {
  const Symmetric2 d = sandwich(-0.5f, inverse(w), d_shape);
  return {d.xx, 2 * d.xy, d.yy};
}

SPLAT_INLINE bool is_finite(Whitening w) { return is_finite(Vec3{w.xx, w.xy, w.yy}); }

}  // namespace jax_splat
