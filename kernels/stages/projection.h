// One placed Gaussian: through a lens, to a footprint and the values of the outputs.
#pragma once

#include "stages/silhouette.h"
#include "stages/tracing.h"

namespace jax_splat {

// The other fields mean nothing unless `status` is kVisible.
struct Projection {
  CullStatus status;
  Vec2 mean;
  Whitening whitening;  // If it is traced, these two only bound it.
  float opacity, depth;
  Vec2 slope;  // Of depth, per whitened offset. Like an extra, zero unless it is asked for.
  Vec2 radii;
  ExtraValues extras;
  Trace trace;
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
                (!lens.kIsCentral || !options.is_traced() || depth > 0) &&
                lens.projects({p, intrinsics}, bounds.fold);
  });
  if (!has_place) return {CullStatus::kCulled};

  const ImageSize size = bounds.size;
  const Flattened flat(ellipsoid, placed, intrinsics, size, options);
  Projected::Shape shape = flat.shape;
  Vec2 mean = flat.image.pixel;
  if (!(is_finite(mean) & is_finite(shape.determinant) & is_finite(shape.variance))) {
    return {CullStatus::kInvalid};
  }
  // Without blur a footprint may have no area, which is valid but draws nothing.
  if (!(flat.opacity > kMinAlpha) || !is_finite(shape.whitening)) return {CullStatus::kCulled};

  Vec2 slope = flat.slope;
  Trace trace{};
  if (options.is_traced()) {
    const Tracing tracing(flat, depth, options);
    trace = tracing.trace(), slope = tracing.own_slope * slope;
    if (!(is_finite(trace.tilt) & is_finite(trace.thickness))) return {CullStatus::kInvalid};
    // Seen exactly edge on, a flat Gaussian meets no ray.
    if (options.drawing == Drawing::kRay && shape.sharp_determinant == 0)
      return {CullStatus::kCulled};
    const Outline outline = outline_of(flat, ellipsoid, placed, intrinsics, bounds, options);
    if (!outline.is_seen) return {CullStatus::kCulled};
    mean = outline.center, shape = outline.shape;
  }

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
  const CullStatus status = !is_in_image                           ? CullStatus::kCulled
                            : is_finite(slope) & is_finite(extras) ? CullStatus::kVisible
                                                                   : CullStatus::kInvalid;
  return {status, mean, shape.whitening, flat.opacity, depth, slope, radii, extras, trace};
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
  const Tracing tracing(flat, depth_of(p, options), options);
  Tracing::Gradient d{source.gradient(flat.shape.whitening, flat.opacity, flat.slope)};
  if constexpr (Source::kMayTrace) {
    if (options.is_traced()) d = tracing.gradient_from(source.moments, source.trace);
  }
  d_ellipsoid.log_opacity += d.log_opacity;

  const auto d_shape = options.is_traced()
                           ? tracing.backward(d)
                           : flat.shape.backward(d, options.antialias, options.is_sloped());
  d_ellipsoid.log_scales = d_ellipsoid.log_scales + d_shape.log_scales;
  const Mat23 &map = flat.to_pixels, &jacobian = flat.image.jacobian;
  d_ellipsoid.add_torque(ellipsoid.axes,
                         outer(d_shape.axes.x, map.x) + outer(d_shape.axes.y, map.y));
  const Mat23 d_map{d_shape.axes.x * ellipsoid.axes, d_shape.axes.y * ellipsoid.axes};
  SeenGradient d_seen{d_ellipsoid, outer(jacobian.x, d_map.x) + outer(jacobian.y, d_map.y)};

  const LensImage d_image{d.mean, {linear * d_map.x, linear * d_map.y}};
  // With rays, only a surfel's filter goes through the lens.
  LensImage d_lens = options.has_rays ? LensImage{} : d_image;
  if (options.is_traced()) d_lens.pixel = d_lens.pixel + d.filter;
  if (!options.has_rays || options.drawing == Drawing::kSurfel) {
    Lenses::with(options.lens, [&](auto lens) SPLAT_LAMBDA {
      const LensInputs<float> d_inputs =
          lens.image_backward({p, intrinsics}, options.lens_size(size), d_lens, wanted);
      d_seen.point = d_inputs.point;
      add_scaled(d_intrinsics, 1, d_inputs.intrinsics);
    });
  }
  if (options.has_rays) d_seen.point = d_seen.point + tracing.pinhole_backward(d_image);

  options.is_radial ? void(d_seen.point = d_seen.point + d.depth * flat.forward)
                    : void(d_seen.point.z += d.depth);
  if (options.needs_slope()) {
    d_ellipsoid.add_torque(ellipsoid.axes, outer(d_shape.rise, flat.to_depth));
    const Vec3 d_to_depth = d_shape.rise * ellipsoid.axes;
    d_seen.linear = d_seen.linear + outer(flat.forward, d_to_depth);
    if (options.is_radial && !options.has_rays)
      d_seen.point = d_seen.point + normalize_backward(p, linear * d_to_depth);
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
