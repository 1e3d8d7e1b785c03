// The footprint of 3DGS: the Gaussian under its lens's linearisation (EWA projection), blurred.
#pragma once

#include "footprints/footprint.h"

namespace jax_splat {

// Sums over the pixels that a splat was drawn on. The first six are of g = ∂L/∂ln α times 1, u, v,
// u², uv and v². Aligned for vector atomics.
struct alignas(16) Moments {
  float total, u, v, uu, uv, vv;
  RecordValues values;
};

constexpr int kShapeMoments = 6;

SPLAT_INLINE bool is_zero(const Moments& m) {
  return is_zero(Vec3{m.total, m.u, m.v}) & is_zero(Vec3{m.uu, m.uv, m.vv}) &
         is_zero(m.values.color) & (m.values.depth == 0) & is_zero(m.values.slope);
}

struct Projected : Occluding {
  // The gradient of a footprint, in whitened coordinates. Also holds a tangent, whose inner product
  // with a gradient is that of their numbers.
  struct Gradient {
    Vec2 mean;
    Symmetric2 covariance;  // Z in ∂L/∂C = WᵀZW/2.
    float log_opacity, depth;
    Vec2 slope;  // W times the gradient of the slope per pixel.
  };

  // C = axes·axesᵀ + blur·I, and what follows from it.
  struct Shape {
    Mat23 axes;  // Each column is one of the ellipsoid's axes, in pixels.
    Vec3 rise;   // The depth that each of them spans.
    Vec3 minors;
    Whitening whitening;
    Mat23 whitened;  // whitening·axes
    Vec2 variance;   // The diagonal of C.
    float determinant;
    float sharp_determinant;  // Before blurring.

    SPLAT_INLINE Shape(Mat23 axes, Vec3 rise, float blur)
        : axes(axes), rise(rise), minors(cross(axes.x, axes.y)) {
      const float xx = dot(axes.x, axes.x), yy = dot(axes.y, axes.y);
      sharp_determinant = dot(minors, minors);
      determinant = sharp_determinant + blur * (xx + yy + blur);
      const float down = rsqrt(yy + blur), per_area = rsqrt(determinant), across = down * per_area;
      whitening = {(yy + blur) * across, -dot(axes.x, axes.y) * across, down};
      variance = {xx + blur, yy + blur};
      // As a product, the first row would cancel: a needle's long axis has almost no part in it.
      whitened.y = down * axes.y;
      whitened.x = per_area * (blur * down * axes.x + cross(whitened.y, minors));
    }

    // The factor on opacity that keeps the footprint's integral as it was before blurring.
    SPLAT_INLINE float antialiasing() const { return sqrtf(sharp_determinant / determinant); }

    // Of depth, per whitened offset.
    SPLAT_INLINE Vec2 slope() const { return whitened * rise; }

    // Half the width and height within which α reaches kMinAlpha.
    SPLAT_INLINE Vec2 radii(float opacity) const {
      const float sigmas_squared = reach_squared(log2(opacity)) / (kExponentScale * kExponentScale);
      return {ceilf(sqrtf(sigmas_squared * variance.x)), ceilf(sqrtf(sigmas_squared * variance.y))};
    }

    // `log_scales` is the part of the first two along each axis. Taken from them, it would cancel.
    struct AxesGradient {
      Mat23 axes;
      Vec3 rise, log_scales;
    };

    SPLAT_INLINE AxesGradient backward(const Gradient& d, bool antialias, bool is_sloped) const {
      const float d_log_antialiasing = antialias ? d.log_opacity : 0.0f;
      Symmetric2 z{d.covariance.xx - d_log_antialiasing, d.covariance.xy,
                   d.covariance.yy - d_log_antialiasing};
      const Vec2 s = slope(), t = d.slope;
      // The slope per pixel is C⁻¹·axes·rise. This is the part through C.
      if (is_sloped) z = {z.xx - 2 * s.x * t.x, z.xy - s.x * t.y - s.y * t.x, z.yy - 2 * s.y * t.y};
      Mat23 d_whitened{z.xx * whitened.x + z.xy * whitened.y,
                       z.xy * whitened.x + z.yy * whitened.y};
      if (is_sloped) d_whitened = {d_whitened.x + t.x * rise, d_whitened.y + t.y * rise};

      AxesGradient result{transposed_times(whitening, d_whitened),
                          {},
                          hadamard(whitened.x, d_whitened.x) + hadamard(whitened.y, d_whitened.y)};
      if (is_sloped) {
        result.rise = t.x * whitened.x + t.y * whitened.y;
        result.log_scales = result.log_scales + hadamard(rise, result.rise);
      }
      if (d_log_antialiasing != 0) {
        const Vec3 d_minors = (d_log_antialiasing / sharp_determinant) * minors;
        const Vec3 parts = hadamard(minors, d_minors);
        result.axes = {result.axes.x + cross(axes.y, d_minors),
                       result.axes.y + cross(d_minors, axes.x)};
        result.log_scales =
            result.log_scales + Vec3{parts.y + parts.z, parts.z + parts.x, parts.x + parts.y};
      }
      return result;
    }

    // The transpose of that, so `t.axes` and `t.rise` leave out the change of the scales.
    SPLAT_INLINE Gradient tangent(const AxesGradient& t, bool antialias, bool is_sloped) const {
      const Mat23 t_whitened{
          whitening.xx * t.axes.x + whitening.xy * t.axes.y + hadamard(whitened.x, t.log_scales),
          whitening.yy * t.axes.y + hadamard(whitened.y, t.log_scales)};
      const Symmetric2 z{dot(t_whitened.x, whitened.x),
                         dot(t_whitened.x, whitened.y) + dot(t_whitened.y, whitened.x),
                         dot(t_whitened.y, whitened.y)};
      Gradient result{{}, z};
      if (is_sloped) {
        const Vec2 s = slope();
        result.slope = t_whitened * rise + whitened * (t.rise + hadamard(rise, t.log_scales)) +
                       Vec2{-2 * z.xx * s.x - z.xy * s.y, -z.xy * s.x - 2 * z.yy * s.y};
      }
      if (antialias) {
        const Vec3 s = t.log_scales;
        const Vec3 t_minors = cross(t.axes.x, axes.y) + cross(axes.x, t.axes.y) +
                              hadamard(minors, Vec3{s.y + s.z, s.z + s.x, s.x + s.y});
        result.log_opacity = dot(minors, t_minors) / sharp_determinant - (z.xx + z.yy);
      }
      return result;
    }
  };

  // `whitening` and `slope` are a Shape's.
  SPLAT_INLINE static Gradient gradient_from(const Moments& m, Whitening whitening, Vec2 slope) {
    return {transposed_times(whitening, kPerOffset * Vec2{m.u, m.v} + -m.values.depth * slope),
            {kPerSquare * m.uu, kPerSquare * m.uv, kPerSquare * m.vv},
            m.total,
            m.values.depth,
            kPerOffset * m.values.slope};
  }

  // The transpose of that.
  SPLAT_INLINE static Moments tangent_as_moments(const Gradient& t, Vec3 t_color,
                                                 Whitening whitening, Vec2 slope) {
    const Vec2 z = whitening * t.mean;
    return {t.log_opacity,
            kPerOffset * z.x,
            kPerOffset * z.y,
            kPerSquare * t.covariance.xx,
            kPerSquare * t.covariance.xy,
            kPerSquare * t.covariance.yy,
            {t_color, t.depth - dot(slope, z), kPerOffset * t.slope}};
  }

  struct InTile : Once {
    Whitening whitening;
    float u, v;  // At the anchor's first pixel.
    float log2_opacity;

    SPLAT_INLINE static InTile of(const Record& record, Corner tile, float) {
      const Splat& splat = record.splat;
      const Whitening& w = splat.whitening;
      const float dx = (tile.left + 0.5f) - splat.mean.x,
                  dy = ((tile.top & -kAnchorSide) + 0.5f) - splat.mean.y;
      return {{}, w, fma(w.xx, dx, w.xy * dy), w.yy * dy, splat.log2_opacity};
    }

    template <class Real>
    SPLAT_INLINE Real v_at(Real row) const {
      return fma(broadcast<Real>(whitening.yy), row, broadcast<Real>(v));
    }

    template <class Real>
    SPLAT_INLINE Row<Real> row_at(Real row) const {
      return {fma(broadcast<Real>(whitening.xy), row, broadcast<Real>(u)),
              fma(-v_at(row), v_at(row), broadcast<Real>(log2_opacity))};
    }

    template <class Real>
    SPLAT_INLINE Real u_at(const Row<Real>& row, Real column) const {
      return fma(broadcast<Real>(whitening.xx), column, row.u);
    }

    template <class Real, class Bits>
    SPLAT_INLINE static Real clipped(Real alpha, Bits) {
      return alpha;
    }

    SPLAT_INLINE void hide() { log2_opacity = -INFINITY; }
    SPLAT_INLINE static bool is_hidden() { return false; }
  };
};

}  // namespace jax_splat
