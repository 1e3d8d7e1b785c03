// From a flattened Gaussian to a traced splat, and the derivatives of that.
//
// The footprint is the same through any pinhole at the camera's centre. So with rays, the one that
// agrees with the lens at the mean is held fixed, and the rays carry the lens's part.
#pragma once

#include "stages/flattened.h"

namespace jax_splat {

class Tracing {
 public:
  // Also holds a tangent. Its `slope` is that of the record, and `mean` that through the pinhole.
  struct Gradient : Projected::Gradient {
    Vec2 tilt;  // Like `slope`.
    float thickness;
    Vec2 filter;  // Of the mean through the lens.
  };

  using AxesGradient = Projected::Shape::AxesGradient;

  SPLAT_INLINE Tracing(const Flattened& flat, float depth, const Options& options)
      : own_slope(!flat.is_central && options.is_sloped()),
        flat_(flat),
        shape_(flat.shape),
        depth_(depth),
        perspective_(flat.is_central ? 1 / depth : 0),
        per_area_(perspective_ * rsqrt(shape_.determinant)),
        extent_(per_area_ * dot(shape_.rise, shape_.minors)),
        tilt_(perspective_ * flat.slope) {}

  const float own_slope;  // 1 if the record keeps the slope, and otherwise 0.

  SPLAT_INLINE Trace trace() const {
    const Mat23& jacobian = flat_.image.jacobian;
    return {flat_.image.pixel,
            kPerOffset * tilt_,
            kExponentScale * shape_.whitening,
            kPerSquare * extent_ * extent_,
            {depth_ * jacobian.x, depth_ * jacobian.y, flat_.forward}};
  }

  // `slope` is the record's.
  SPLAT_INLINE static Gradient gradient_from(Moments m, const TraceMoments& own, const Trace& trace,
                                             Vec2 slope) {
    const float d_depth = m.values.depth;
    m.values.depth -= own.filter_depth;
    Gradient d{Projected::gradient_from(m, kPerOffset * trace.whitening, kExponentScale * slope),
               -kPerOffset * Vec2{own.w.y, own.w.z}, kPerSquare * own.thickness,
               (1 / kFilterVariance) * own.filter};
    d.mean = d.mean + transposed_times(trace.whitening, own.w.x * trace.tilt);
    d.depth = d_depth;
    return d;
  }

  SPLAT_INLINE Gradient gradient_from(const Moments& m, const TraceMoments& own) const {
    return gradient_from(m, own, trace(), (own_slope * kPerOffset) * flat_.slope);
  }

  // The transpose of that.
  SPLAT_INLINE Moments tangent_as_moments(const Gradient& t, Vec3 t_color,
                                          TraceMoments& own) const {
    const Vec2 slope = own_slope * flat_.slope, shift = shape_.whitening * t.mean;
    own = {{{dot(tilt_, shift), -kPerOffset * t.tilt.x, -kPerOffset * t.tilt.y},
            kPerSquare * t.thickness,
            (1 / kFilterVariance) * t.filter,
            dot(slope, shift)}};
    return Projected::tangent_as_moments(t, t_color, shape_.whitening, slope);
  }

  // It also adds to the gradient of the depth.
  SPLAT_INLINE AxesGradient backward(Gradient& d) const {
    const float d_volume = 2 * d.thickness * extent_ * per_area_,
                d_log_extent = 2 * d.thickness * extent_ * extent_;
    d.depth -= perspective_ * (dot(tilt_, d.tilt) + d_log_extent);
    d.slope = own_slope * d.slope + perspective_ * d.tilt;
    d.covariance.xx -= d_log_extent, d.covariance.yy -= d_log_extent;
    const AxesGradient rest = shape_.backward(d, false, true);
    const Vec3 d_minors = d_volume * shape_.rise;
    return {{rest.axes.x + cross(shape_.axes.y, d_minors),
             rest.axes.y + cross(d_minors, shape_.axes.x)},
            rest.rise + d_volume * shape_.minors,
            rest.log_scales + Vec3{d_log_extent, d_log_extent, d_log_extent}};
  }

  // The transpose of that.
  SPLAT_INLINE Gradient tangent(const AxesGradient& t, float t_depth) const {
    Gradient result{shape_.tangent(t, false, true)};
    const float t_volume =
        dot(t.rise, shape_.minors) +
        dot(shape_.rise, cross(t.axes.x, shape_.axes.y) + cross(shape_.axes.x, t.axes.y));
    const float t_log_extent = t.log_scales.x + t.log_scales.y + t.log_scales.z -
                               perspective_ * t_depth - result.covariance.xx - result.covariance.yy;
    result.thickness = 2 * extent_ * (per_area_ * t_volume + extent_ * t_log_extent);
    result.tilt = perspective_ * (result.slope + -t_depth * tilt_);
    result.slope = own_slope * result.slope;
    return result;
  }

  // The gradient of the mean in the camera's frame, through the fixed pinhole.
  SPLAT_INLINE Vec3 pinhole_backward(const LensImage& d) const {
    const Mat23& jacobian = flat_.image.jacobian;
    const Vec2 d_pixel = d.pixel + -perspective_ * (d.jacobian * flat_.forward);
    const float d_zoom = dot(d.jacobian.x, jacobian.x) + dot(d.jacobian.y, jacobian.y);
    return d_pixel.x * jacobian.x + d_pixel.y * jacobian.y -
           (perspective_ * d_zoom) * flat_.forward;
  }

  // The transpose of that: it replaces the lens's tangents by the pinhole's.
  SPLAT_INLINE void hold_pinhole(const Placement<Dual<float>>& placed,
                                 Linearization<Dual<float>>& linear) const {
    const Mat23& jacobian = flat_.image.jacobian;
    const Vec3 moved = tangent_of(placed.point), forward = flat_.forward;
    const Vec2 shift = jacobian * moved;
    const auto row = [&](Vec3 own, float t_pixel) SPLAT_LAMBDA {
      return dual(own, -perspective_ * (dot(forward, moved) * own + t_pixel * forward)) *
             placed.linear;
    };
    linear.image.pixel = dual(flat_.image.pixel, shift);
    linear.to_pixels = {row(jacobian.x, shift.x), row(jacobian.y, shift.y)};
    linear.to_depth = dual(forward, {}) * placed.linear;
  }

 private:
  const Flattened& flat_;
  const Projected::Shape& shape_;
  const float depth_, perspective_, per_area_;
  const float extent_;  // The standard deviation along the mean's ray, over the depth, with a sign.
  const Vec2 tilt_;
};

}  // namespace jax_splat
