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
  return {xx, slope * xx, is_rounding ? sqrtf(max(remainder, 1e-8f * conic.yy)) : NAN};
}

// `d_covariance` is Z in ∂L/∂C = WᵀZW/2, as `conic_backward` gives.
SPLAT_INLINE Symmetric2 whiten_backward(Whitening w, Symmetric2 d_covariance) {
  const Symmetric2 d = sandwich(-0.5f, inverse(w), d_covariance);
  return {d.xx, 2 * d.xy, d.yy};
}

// scale·Wᵀ·S·W
SPLAT_INLINE Symmetric2 transposed_sandwich(float scale, Whitening w, Symmetric2 s) {
  const Symmetric2 flipped = sandwich(scale, {w.yy, w.xy, w.xx}, {s.yy, s.xy, s.xx});
  return {flipped.yy, flipped.xy, flipped.xx};
}

// The transposes of `conic_backward` and `whiten_backward`.
SPLAT_INLINE Symmetric2 conic_tangent(Whitening w, Symmetric2 t_covariance) {
  return transposed_sandwich(-2.0f, w, {t_covariance.xx, 0.5f * t_covariance.xy, t_covariance.yy});
}

SPLAT_INLINE Symmetric2 whiten_tangent(Whitening w, Symmetric2 t_conic) {
  const Symmetric2 t = transposed_sandwich(-0.5f, inverse(w), t_conic);
  return {t.xx, 2 * t.xy, t.yy};
}

SPLAT_INLINE bool is_finite(Whitening w) { return is_finite(Vec3{w.xx, w.xy, w.yy}); }

}  // namespace jax_splat
