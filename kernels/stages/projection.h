// One placed Gaussian: through a lens, to a footprint and the values of the outputs.
#pragma once

#include "footprints/all.h"
#include "stages/placement.h"

namespace jax_splat {

// The other fields mean nothing unless `status` is kVisible.
struct Projection {
  CullStatus status;
  Vec2 mean;
  Whitening whitening;
  float opacity, depth;
  Vec2 slope;  // Of depth, per whitened offset. Like an extra, zero unless it is asked for.
  Vec2 radii;
  ExtraValues extras;
};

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
  Vector3<Real> to_depth;

  SPLAT_INLINE Linearization(const Placement<Real>& placed, const Intrinsics<Real>& intrinsics,
                             ImageSize size, const Options& options)
      : image{} {
    const Vector3<Real> p = placed.point;
    Lenses::with(options.lens, [&](auto lens) SPLAT_LAMBDA {
      image = lens.image(LensInputs<Real>{p, intrinsics}, size), is_central = lens.kIsCentral;
    });
    to_pixels = {image.jacobian.x * placed.linear, image.jacobian.y * placed.linear};
    to_depth = options.is_radial ? inverse_length(p) * p * placed.linear : placed.linear.z;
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
        slope(options.is_sloped() ? shape.slope() : Vec2{}) {}
};

// `ellipsoid` is `activate(gaussian)`, which the cameras share.
SPLAT_INLINE Projection project(const Gaussian& gaussian, const Ellipsoid& ellipsoid,
                                const Placement<float>& placed, const Intrinsics<float>& intrinsics,
                                Bounds bounds, const Options& options) {
  const Vec3 p = placed.point;
  if (!(is_finite(ellipsoid) & is_finite(p))) return {CullStatus::kInvalid};
  const float depth = depth_of(p, options);
  if (depth < options.near || depth > options.far) return {CullStatus::kCulled};
  bool has_place = true;
  Lenses::with(options.lens, [&](auto lens) SPLAT_LAMBDA {
    // So close to the camera's plane, a footprint could overflow.
    has_place = (lens.kSeesBehind || !options.is_radial || p.z > 1e-6f * depth) &&
                lens.projects({p, intrinsics}, bounds.fold);
  });
  if (!has_place) return {CullStatus::kCulled};

  const ImageSize size = bounds.size;
  const Flattened flat(ellipsoid, placed, intrinsics, size, options);
  const Projected::Shape& shape = flat.shape;
  const Vec2 mean = flat.image.pixel;
  if (!(is_finite(mean) & is_finite(shape.determinant) & is_finite(shape.variance))) {
    return {CullStatus::kInvalid};
  }
  // Without blur a footprint may have no area, which is valid but draws nothing.
  if (!(flat.opacity > kMinAlpha) || !is_finite(shape.whitening)) return {CullStatus::kCulled};

  const Vec2 radii = shape.radii(flat.opacity);
  const float period = bounds.period;
  const float x =
      period == 0 ? mean.x : mean.x + period * turns_in(0.5f * size.width - mean.x, 1 / period);
  const bool is_in_image = (radii.x > 0) & (radii.y > 0) & (x + radii.x > 0) &
                           (mean.y + radii.y > 0) & (x - radii.x < size.width) &
                           (mean.y - radii.y < size.height);
  ExtraValues extras{};
  for_each_extra(options.extras, [&](auto output, int, int first) SPLAT_LAMBDA {
    extras.set(first, output.of(flat.seen(gaussian.log_scales, directions(gaussian), placed)));
  });
  const CullStatus status = !is_in_image                                ? CullStatus::kCulled
                            : is_finite(flat.slope) & is_finite(extras) ? CullStatus::kVisible
                                                                        : CullStatus::kInvalid;
  return {status, mean, shape.whitening, flat.opacity, depth, flat.slope, radii, extras};
}

// For a visible Gaussian. `source` has the gradient of the extras, and gives that of the footprint
// from its whitening, opacity and slope. Adds to the last two arguments, and returns the gradient
// of the placement. `wanted` is a count of the numbers in `LensInputs`.
template <class Source>
SPLAT_INLINE Placement<float> project_backward(const Gaussian& gaussian, const Ellipsoid& ellipsoid,
                                               const Placement<float>& placed,
                                               const Intrinsics<float>& intrinsics, ImageSize size,
                                               const Options& options, const Source& source,
                                               int wanted, EllipsoidGradient& d_ellipsoid,
                                               Intrinsics<float>& d_intrinsics) {
  const Vec3 p = placed.point;
  const Mat3& linear = placed.linear;
  const Flattened flat(ellipsoid, placed, intrinsics, size, options);
  const Projected::Gradient d = source.gradient(flat.shape.whitening, flat.opacity, flat.slope);
  d_ellipsoid.log_opacity += d.log_opacity;

  const auto d_shape = flat.shape.backward(d, options.antialias, options.is_sloped());
  d_ellipsoid.log_scales = d_ellipsoid.log_scales + d_shape.log_scales;
  const Mat23 &map = flat.to_pixels, &jacobian = flat.image.jacobian;
  d_ellipsoid.add_torque(ellipsoid.axes,
                         outer(d_shape.axes.x, map.x) + outer(d_shape.axes.y, map.y));
  const Mat23 d_map{d_shape.axes.x * ellipsoid.axes, d_shape.axes.y * ellipsoid.axes};
  SeenGradient d_seen{d_ellipsoid, outer(jacobian.x, d_map.x) + outer(jacobian.y, d_map.y)};

  const LensImage d_image{d.mean, {linear * d_map.x, linear * d_map.y}};
  Lenses::with(options.lens, [&](auto lens) SPLAT_LAMBDA {
    const LensInputs<float> d_inputs = lens.image_backward({p, intrinsics}, size, d_image, wanted);
    d_seen.point = d_inputs.point;
    add_scaled(d_intrinsics, 1, d_inputs.intrinsics);
  });

  const Vec3 outwards = inverse_length(p) * p;
  options.is_radial ? void(d_seen.point = d_seen.point + d.depth * outwards)
                    : void(d_seen.point.z += d.depth);
  if (options.is_sloped()) {
    d_ellipsoid.add_torque(ellipsoid.axes, outer(d_shape.rise, flat.to_depth));
    const Vec3 d_to_depth = d_shape.rise * ellipsoid.axes;
    d_seen.linear = d_seen.linear + outer(options.is_radial ? outwards : Vec3{0, 0, 1}, d_to_depth);
    if (options.is_radial) d_seen.point = d_seen.point + normalize_backward(p, linear * d_to_depth);
  }
  for_each_extra(options.extras, [&](auto output, int, int first) SPLAT_LAMBDA {
    output.of_backward(flat.seen(gaussian.log_scales, directions(gaussian), placed),
                       source.d_extras.get(output, first), d_seen);
  });
  return {options.extras && flat.is_central ? d_seen.point + d_seen.ray : d_seen.point,
          d_seen.linear};
}

SPLAT_INLINE Record make_record(const Projection& p, Vec3 color) {
  return {{p.mean, kExponentScale * p.whitening, log2(p.opacity)},
          {color, p.depth, (1 / kExponentScale) * p.slope}};
}

}  // namespace jax_splat
