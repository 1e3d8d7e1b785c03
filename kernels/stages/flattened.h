// A placed Gaussian under its lens's linearisation, which every footprint starts from.
#pragma once

#include "stages/placement.h"

namespace jax_splat {

template <class Real>
SPLAT_INLINE Real depth_of(Vector3<Real> p, const Options& options) {
  return options.is_radial ? sqrt(dot(p, p)) : p.z;
}

// Two unit vectors at right angles to a unit `direction` and to each other.
SPLAT_INLINE Mat23 plane_across(Vec3 direction) {
  const Vec3 other = cross(direction, fabsf(direction.y) < 0.7f ? Vec3{0, 1, 0} : Vec3{1, 0, 0});
  const Vec3 first = inverse_length(other) * other;
  return {first, cross(direction, first)};
}

// With rays, any pinhole at the camera's centre gives the same footprint. The lens's own serves,
// except near a fold or a singularity, where it is too skewed or too large for float32.
SPLAT_INLINE Mat23 well_conditioned(const LensImage& image, Vec3 point, float focal) {
  const Mat23& own = image.jacobian;
  const bool is_near = fabsf(image.pixel.x) + fabsf(image.pixel.y) < 1e6f;
  if (is_near && length(cross(own.x, own.y)) > 1e-2f * length(own.x) * length(own.y)) return own;
  const float inverse = inverse_length(point);
  const Mat23 across = plane_across(inverse * point);
  return {(focal * inverse) * across.x, (focal * inverse) * across.y};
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
    if constexpr (std::is_same_v<Real, float>) {
      if (options.has_rays) image.jacobian = well_conditioned(image, p, intrinsics.focal.x);
    }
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
