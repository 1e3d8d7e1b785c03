// One ellipsoid seen by one camera.
#pragma once

#include "math/camera.h"
#include "math/footprint.h"
#include "math/gaussian.h"
#include "math/splat.h"

namespace jax_splat {

struct Options {
  float near, far, blur, max_alpha;
  bool antialias;
};

enum class Fate : uint16_t { kCulled, kVisible, kInvalid };

// The other fields mean nothing unless `fate` is kVisible.
struct Projection {
  Fate fate;
  Vec2 mean;
  Whitening whitening;
  float opacity, depth;
  Vec2 radii;
};

// The steps that projection and its derivative share.
struct Linearization {
  LensImage image;
  Mat23 pixel_from_world;
  Mat23 spread;
  Footprint footprint;
};

SPLAT_INLINE Linearization linearize(const Ellipsoid& ellipsoid, const Camera& camera,
                                     ImageSize size, float blur, Vec3 p) {
  const LensImage image = pinhole(camera, size, p);
  const Mat23 map{image.jacobian.x * camera.rotation, image.jacobian.y * camera.rotation};
  const Mat23 spread{ellipsoid.axes * map.x, ellipsoid.axes * map.y};
  return {image, map, spread, footprint(spread, blur)};
}

SPLAT_INLINE Projection project(const Ellipsoid& ellipsoid, const Camera& camera, ImageSize size,
                                const Options& options) {
  const Vec3 p = to_camera(camera, ellipsoid.mean);
  if (!(is_finite(ellipsoid) & is_finite(p))) return {Fate::kInvalid};
  if (p.z < options.near || p.z > options.far) return {Fate::kCulled};

  const Linearization linear = linearize(ellipsoid, camera, size, options.blur, p);
  const Footprint& f = linear.footprint;
  const Vec2 mean = linear.image.pixel;
  if (!(is_finite(mean) & is_finite(f.determinant) & is_finite(f.variance))) {
    return {Fate::kInvalid};
  }
  const float opacity = ellipsoid.opacity * (options.antialias ? antialiasing(f) : 1.0f);
  // Without blur a footprint may have no area, which is valid but draws nothing.
  if (!(opacity > kMinAlpha) || !is_finite(f.whitening)) return {Fate::kCulled};

  const float sigmas_squared = reach_squared(log_two(opacity)) / (kExponentScale * kExponentScale);
  const Vec2 radii{ceilf(sqrtf(sigmas_squared * f.variance.x)),
                   ceilf(sqrtf(sigmas_squared * f.variance.y))};
  const bool is_in_image = (radii.x > 0) & (radii.y > 0) & (mean.x + radii.x > 0) &
                           (mean.y + radii.y > 0) & (mean.x - radii.x < size.width) &
                           (mean.y - radii.y < size.height);
  return {is_in_image ? Fate::kVisible : Fate::kCulled, mean, f.whitening, opacity, p.z, radii};
}

struct ProjectionGradient {
  Vec2 mean;
  Symmetric2 shape;  // See `footprint_backward`.
  float log_opacity, depth;
};

// For a visible ellipsoid. `gradient_of(whitening, opacity)` gives the ProjectionGradient, since
// every source of one needs those two. Adds to `d_camera`.
template <class GradientOf>
SPLAT_INLINE EllipsoidGradient project_backward(const Ellipsoid& ellipsoid, const Camera& camera,
                                                ImageSize size, const Options& options,
                                                GradientOf gradient_of, Camera& d_camera) {
  const Vec3 p = to_camera(camera, ellipsoid.mean);
  const Linearization linear = linearize(ellipsoid, camera, size, options.blur, p);
  const Footprint& f = linear.footprint;
  const ProjectionGradient d =
      gradient_of(f.whitening, ellipsoid.opacity * (options.antialias ? antialiasing(f) : 1.0f));

  const Mat23 d_spread =
      footprint_backward(linear.spread, f, d.shape, options.antialias ? d.log_opacity : 0.0f);
  const Mat23 d_map{d_spread.x * ellipsoid.axes, d_spread.y * ellipsoid.axes};
  const Mat23& jacobian = linear.image.jacobian;
  d_camera.rotation = d_camera.rotation + outer(jacobian.x, d_map.x) + outer(jacobian.y, d_map.y);
  const LensImage d_image{d.mean, {camera.rotation * d_map.x, camera.rotation * d_map.y}};
  const Vec3 d_p = pinhole_backward(camera, size, p, d_image, d_camera) + Vec3{0, 0, d.depth};
  const Mat23& map = linear.pixel_from_world;
  return {to_camera_backward(camera, ellipsoid.mean, d_p, d_camera),
          outer(d_spread.x, map.x) + outer(d_spread.y, map.y), d.log_opacity};
}

// Blending's sums, as the gradient of the splat that was blended.
SPLAT_INLINE ProjectionGradient gradient_from(const Moments& m, Whitening whitening) {
  constexpr float kFirst = 1 / kExponentScale, kSecond = kFirst * kFirst;
  return {transposed_times(whitening, Vec2{kFirst * m.u, kFirst * m.v}),
          {kSecond * m.uu, kSecond * m.uv, kSecond * m.vv},
          m.total,
          0};
}

}  // namespace jax_splat
