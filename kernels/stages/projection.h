// One Gaussian seen by one camera: through a lens, to a footprint and the values of the outputs.
#pragma once

#include "footprints/all.h"
#include "stages/options.h"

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

// The steps that projection and its derivative share.
struct Linearization {
  LensImage image;
  Mat23 pixel_from_world;
  bool is_central;
  Projected::Shape shape;
  float opacity;
  Vec2 slope;

  SPLAT_INLINE Vec3 ray_to(Vec3 p) const { return is_central ? p : Vec3{0, 0, 1}; }
};

SPLAT_INLINE Linearization linearize(const Ellipsoid& ellipsoid, const Camera& camera,
                                     ImageSize size, const Options& options, Vec3 p) {
  LensImage image{};
  bool is_central = true;
  Lenses::with(options.lens, [&](auto lens) SPLAT_LAMBDA {
    image = lens.image(camera, size, p), is_central = lens.kIsCentral;
  });
  const Mat23 map{image.jacobian.x * camera.rotation, image.jacobian.y * camera.rotation};
  const Projected::Shape shape({ellipsoid.axes * map.x, ellipsoid.axes * map.y},
                               ellipsoid.axes * camera.rotation.z, options.blur);
  return {image,
          map,
          is_central,
          shape,
          ellipsoid.opacity * (options.antialias ? shape.antialiasing() : 1.0f),
          options.is_sloped() ? shape.slope() : Vec2{}};
}

// `ellipsoid` is `activate(gaussian)`, which the cameras share.
SPLAT_INLINE Projection project(const Gaussian& gaussian, const Ellipsoid& ellipsoid,
                                const Camera& camera, ImageSize size, const Options& options) {
  const Vec3 p = to_camera(camera, ellipsoid.mean);
  if (!(is_finite(ellipsoid) & is_finite(p))) return {CullStatus::kInvalid};
  if (p.z < options.near || p.z > options.far) return {CullStatus::kCulled};

  const Linearization linear = linearize(ellipsoid, camera, size, options, p);
  const Projected::Shape& shape = linear.shape;
  const Vec2 mean = linear.image.pixel;
  if (!(is_finite(mean) & is_finite(shape.determinant) & is_finite(shape.variance))) {
    return {CullStatus::kInvalid};
  }
  // Without blur a footprint may have no area, which is valid but draws nothing.
  if (!(linear.opacity > kMinAlpha) || !is_finite(shape.whitening)) return {CullStatus::kCulled};

  const Vec2 radii = shape.radii(linear.opacity);
  const bool is_in_image = (radii.x > 0) & (radii.y > 0) & (mean.x + radii.x > 0) &
                           (mean.y + radii.y > 0) & (mean.x - radii.x < size.width) &
                           (mean.y - radii.y < size.height);
  ExtraValues extras{};
  for_each_extra(options.extras, [&](auto output, int, int first) SPLAT_LAMBDA {
    extras.set(first, output.of({gaussian, camera, p, linear.ray_to(p)}));
  });
  const CullStatus status = !is_in_image                                  ? CullStatus::kCulled
                            : is_finite(linear.slope) & is_finite(extras) ? CullStatus::kVisible
                                                                          : CullStatus::kInvalid;
  return {status, mean, shape.whitening, linear.opacity, p.z, linear.slope, radii, extras};
}

// For a visible Gaussian. `source` has the gradient of the extras, and gives that of the footprint
// from its whitening, opacity and slope. Adds to the last two arguments.
template <class Source>
SPLAT_INLINE void project_backward(const Gaussian& gaussian, const Ellipsoid& ellipsoid,
                                   const Camera& camera, ImageSize size, const Options& options,
                                   const Source& source, EllipsoidGradient& d_ellipsoid,
                                   Camera& d_camera) {
  const Vec3 p = to_camera(camera, ellipsoid.mean);
  const Linearization linear = linearize(ellipsoid, camera, size, options, p);
  const Projected::Gradient d =
      source.gradient(linear.shape.whitening, linear.opacity, linear.slope);
  d_ellipsoid.log_opacity += d.log_opacity;

  const auto d_shape = linear.shape.backward(d, options.antialias, options.is_sloped());
  d_ellipsoid.log_scales = d_ellipsoid.log_scales + d_shape.log_scales;
  if (options.is_sloped()) {
    d_ellipsoid.add_torque(ellipsoid.axes, outer(d_shape.rise, camera.rotation.z));
    d_camera.rotation.z = d_camera.rotation.z + d_shape.rise * ellipsoid.axes;
  }
  const Mat23 &map = linear.pixel_from_world, &jacobian = linear.image.jacobian;
  d_ellipsoid.add_torque(ellipsoid.axes,
                         outer(d_shape.axes.x, map.x) + outer(d_shape.axes.y, map.y));
  const Mat23 d_map{d_shape.axes.x * ellipsoid.axes, d_shape.axes.y * ellipsoid.axes};
  d_camera.rotation = d_camera.rotation + outer(jacobian.x, d_map.x) + outer(jacobian.y, d_map.y);

  const LensImage d_image{d.mean, {camera.rotation * d_map.x, camera.rotation * d_map.y}};
  SeenGradient d_seen{d_ellipsoid, d_camera};
  Lenses::with(options.lens, [&](auto lens) SPLAT_LAMBDA {
    d_seen.point = lens.image_backward(camera, size, p, d_image, d_camera);
  });
  d_seen.point.z += d.depth;
  for_each_extra(options.extras, [&](auto output, int, int first) SPLAT_LAMBDA {
    output.of_backward({gaussian, camera, p, linear.ray_to(p)}, source.d_extras.get(output, first),
                       d_seen);
  });
  const Vec3 d_p = options.extras && linear.is_central ? d_seen.point + d_seen.ray : d_seen.point;
  d_ellipsoid.mean = d_ellipsoid.mean + to_camera_backward(camera, ellipsoid.mean, d_p, d_camera);
}

SPLAT_INLINE Record make_record(const Projection& p, Vec3 color) {
  return {{p.mean, kExponentScale * p.whitening, log2(p.opacity)},
          {color, p.depth, (1 / kExponentScale) * p.slope}};
}

}  // namespace jax_splat
