// One Gaussian seen by one camera.
#pragma once

#include "math/footprint.h"
#include "math/lens.h"
#include "math/normal.h"
#include "math/splat.h"

namespace jax_splat {

enum class Depth : int32_t { kNone, kCenter, kSurface, kMedian };

struct Options {
  float near, far, blur, max_alpha;
  Lens lens;
  Depth depth;
  bool antialias, normal;

  SPLAT_INLINE bool is_sloped() const { return depth >= Depth::kSurface; }
  SPLAT_INLINE bool is_basic() const { return lens == Lens::kPinhole && !is_sloped() && !normal; }

  // For options that are basic. It says so in constants, and the compiler drops the other code.
  SPLAT_INLINE Options as_basic() const {
    return {near, far, blur, max_alpha, Lens::kPinhole, Depth::kNone, antialias, false};
  }
};

enum class Fate : uint16_t { kCulled, kVisible, kInvalid };

// The other fields mean nothing unless `fate` is kVisible.
struct Projection {
  Fate fate;
  Vec2 mean;
  Whitening whitening;
  float opacity, depth;
  Vec2 slope;  // Of depth, per whitened offset. Like `normal`, zero unless it is asked for.
  Vec3 normal;
  Vec2 radii;
};

struct ProjectionGradient {
  Vec2 mean;
  Symmetric2 shape;  // See `footprint_backward`.
  float log_opacity, depth;
  Vec2 slope;  // W times the gradient of the slope per pixel.
  Vec3 normal;
};

// The steps that projection and its derivative share.
struct Linearization {
  LensImage image;
  Mat23 pixel_from_world;
  Mat23 spread;
  Footprint footprint;
  Vec3 rise;  // The depth that each axis spans.
  float opacity;
  Vec2 slope;
};

SPLAT_INLINE Linearization linearize(const Ellipsoid& ellipsoid, const Camera& camera,
                                     ImageSize size, const Options& options, Vec3 p) {
  const LensImage image = look_through(options.lens, camera, size, p);
  const Mat23 map{image.jacobian.x * camera.rotation, image.jacobian.y * camera.rotation};
  const Mat23 spread{ellipsoid.axes * map.x, ellipsoid.axes * map.y};
  const Footprint f = footprint(spread, options.blur);
  const Vec3 rise = ellipsoid.axes * camera.rotation.z;
  return {image,
          map,
          spread,
          f,
          rise,
          ellipsoid.opacity * (options.antialias ? antialiasing(f) : 1.0f),
          options.is_sloped() ? (f.whitening * spread) * rise : Vec2{}};
}

SPLAT_INLINE Vec3 ray_to(Vec3 p, Lens lens) {
  return lens == Lens::kOrthographic ? Vec3{0, 0, 1} : p;
}

// `ellipsoid` is `activate(gaussian)`, which the cameras share.
SPLAT_INLINE Projection project(const Gaussian& gaussian, const Ellipsoid& ellipsoid,
                                const Camera& camera, ImageSize size, const Options& options) {
  const Vec3 p = to_camera(camera, ellipsoid.mean);
  if (!(is_finite(ellipsoid) & is_finite(p))) return {Fate::kInvalid};
  if (p.z < options.near || p.z > options.far) return {Fate::kCulled};

  const Linearization linear = linearize(ellipsoid, camera, size, options, p);
  const Footprint& f = linear.footprint;
  const Vec2 mean = linear.image.pixel;
  if (!(is_finite(mean) & is_finite(f.determinant) & is_finite(f.variance))) {
    return {Fate::kInvalid};
  }
  // Without blur a footprint may have no area, which is valid but draws nothing.
  if (!(linear.opacity > kMinAlpha) || !is_finite(f.whitening)) return {Fate::kCulled};

  const float sigmas_squared =
      reach_squared(log_two(linear.opacity)) / (kExponentScale * kExponentScale);
  const Vec2 radii{ceilf(sqrtf(sigmas_squared * f.variance.x)),
                   ceilf(sqrtf(sigmas_squared * f.variance.y))};
  const bool is_in_image = (radii.x > 0) & (radii.y > 0) & (mean.x + radii.x > 0) &
                           (mean.y + radii.y > 0) & (mean.x - radii.x < size.width) &
                           (mean.y - radii.y < size.height);
  const Vec3 normal =
      options.normal ? SurfaceNormal(gaussian, camera, ray_to(p, options.lens)).value() : Vec3{};
  const Fate fate = !is_in_image                                  ? Fate::kCulled
                    : is_finite(linear.slope) & is_finite(normal) ? Fate::kVisible
                                                                  : Fate::kInvalid;
  return {fate, mean, f.whitening, linear.opacity, p.z, linear.slope, normal, radii};
}

// For a visible Gaussian. `gradient_of(whitening, opacity, slope)` gives the ProjectionGradient,
// since every source of one needs some of those. Adds to the last two arguments.
template <class GradientOf>
SPLAT_INLINE void project_backward(const Gaussian& gaussian, const Ellipsoid& ellipsoid,
                                   const Camera& camera, ImageSize size, const Options& options,
                                   const GradientOf& gradient_of, EllipsoidGradient& d_ellipsoid,
                                   Camera& d_camera) {
  const Vec3 p = to_camera(camera, ellipsoid.mean);
  const Linearization linear = linearize(ellipsoid, camera, size, options, p);
  const Footprint& f = linear.footprint;
  ProjectionGradient d = gradient_of(f.whitening, linear.opacity, linear.slope);
  d_ellipsoid.log_opacity += d.log_opacity;

  if (options.is_sloped()) {
    // The slope per pixel is C⁻¹·spread·rise. This is the part through C.
    const Vec2 s = linear.slope, t = d.slope;
    d.shape = {d.shape.xx - 2 * s.x * t.x, d.shape.xy - s.x * t.y - s.y * t.x,
               d.shape.yy - 2 * s.y * t.y};
  }
  Mat23 d_spread =
      footprint_backward(linear.spread, f, d.shape, options.antialias ? d.log_opacity : 0.0f);
  if (options.is_sloped()) {
    const Vec2 d_product = transposed_times(f.whitening, d.slope);
    const Vec3 d_rise = d_product.x * linear.spread.x + d_product.y * linear.spread.y;
    d_spread = {d_spread.x + d_product.x * linear.rise, d_spread.y + d_product.y * linear.rise};
    d_ellipsoid.add_axes(ellipsoid.axes, outer(d_rise, camera.rotation.z));
    d_camera.rotation.z = d_camera.rotation.z + d_rise * ellipsoid.axes;
  }

  const Mat23 &map = linear.pixel_from_world, &jacobian = linear.image.jacobian;
  d_ellipsoid.add_axes(ellipsoid.axes, outer(d_spread.x, map.x) + outer(d_spread.y, map.y));
  const Mat23 d_map{d_spread.x * ellipsoid.axes, d_spread.y * ellipsoid.axes};
  d_camera.rotation = d_camera.rotation + outer(jacobian.x, d_map.x) + outer(jacobian.y, d_map.y);
  const LensImage d_image{d.mean, {camera.rotation * d_map.x, camera.rotation * d_map.y}};
  Vec3 d_p = look_through_backward(options.lens, camera, size, p, d_image, d_camera);
  d_p.z += d.depth;
  if (options.normal) {
    const SurfaceNormal normal(gaussian, camera, ray_to(p, options.lens));
    const Vec3 d_ray = normal.backward(d.normal, d_ellipsoid, d_camera);
    if (options.lens != Lens::kOrthographic) d_p = d_p + d_ray;
  }
  d_ellipsoid.mean = d_ellipsoid.mean + to_camera_backward(camera, ellipsoid.mean, d_p, d_camera);
}

SPLAT_INLINE Record make_record(const Projection& p, Vec3 color) {
  return {{p.mean, kExponentScale * p.whitening, log_two(p.opacity)},
          {color, p.depth, (1 / kExponentScale) * p.slope}};
}

// Blending's sums, as the gradient of the projection that was blended.
SPLAT_INLINE ProjectionGradient gradient_from(const Moments& m, Vec3 d_normal, Whitening whitening,
                                              Vec2 slope) {
  constexpr float kFirst = 1 / kExponentScale, kSecond = kFirst * kFirst;
  return {transposed_times(whitening, kFirst * Vec2{m.u, m.v} + -m.paint.depth * slope),
          {kSecond * m.uu, kSecond * m.uv, kSecond * m.vv},
          m.total,
          m.paint.depth,
          kFirst * m.paint.slope,
          d_normal};
}

}  // namespace jax_splat
