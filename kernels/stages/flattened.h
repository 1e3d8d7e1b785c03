// A placed Gaussian under its lens's linearisation, which every footprint starts from.
#pragma once

#include "stages/placement.h"

namespace jax_splat {

template <class Real>
SPLAT_INLINE Real depth_of(Vector3<Real> p, const Options& options) {
  return options.is_radial ? sqrt(dot(p, p)) : p.z;
}

// The lens and the depth near a Gaussian's mean, as linear maps of the Gaussian's frame.
template <class Real>
struct Linearization {
  Linearized<Real> image;
  bool is_central = true;
  Matrix23<Real> to_pixels;
  Vector3<Real> forward, to_depth;  // The first is in the camera's frame.

  SPLAT_INLINE Linearization(const Placement<Real>& placed, const Intrinsics<Real>& intrinsics,
                             ImageSize size, const Options& options)
      : image{} {
    const Vector3<Real> p = placed.point;
    Lenses::with(options.lens, [&](auto lens) SPLAT_LAMBDA {
      image = lens.image(LensInputs<Real>{p, intrinsics}, options.lens_size(size));
      is_central = lens.kIsCentral;
    });
    forward = options.is_radial ? inverse_length(p) * p : Vector3<Real>{0.0f, 0.0f, 1.0f};
    to_pixels = {image.jacobian.x * placed.linear, image.jacobian.y * placed.linear};
    to_depth = options.is_radial ? forward * placed.linear : placed.linear.z;
  }

  SPLAT_INLINE Matrix23<Real> in_pixels(const Matrix3<Real>& axes) const {
    return {axes * to_pixels.x, axes * to_pixels.y};
  }

  SPLAT_INLINE Seen<Real> seen(Vector3<Real> log_scales, const Matrix3<Real>& directions,
                               const Placement<Real>& placed) const {
    return {log_scales, directions, placed.linear, placed.point,
            is_central ? placed.point : Vector3<Real>{0.0f, 0.0f, 1.0f}};
  }
};

// The steps that projection and its derivatives share.
struct Flattened : Linearization<float> {
  Projected::Shape shape;
  float opacity;
  Vec2 slope;

  SPLAT_INLINE Flattened(const Ellipsoid& ellipsoid, const Placement<float>& placed,
                         const Intrinsics<float>& intrinsics, ImageSize size,
                         const Options& options)
      : Linearization(placed, intrinsics, size, options),
        shape(in_pixels(ellipsoid.axes), ellipsoid.axes * to_depth, options.blur),
        opacity(ellipsoid.opacity * (options.antialias ? shape.antialiasing() : 1.0f)),
        slope(options.needs_slope() ? shape.slope() : Vec2{}) {}
};

}  // namespace jax_splat
