// The three lenses: where a point in the camera's frame lands in the image.
#pragma once

#include "math/camera.h"

namespace jax_splat {

enum class Lens : int32_t { kPinhole, kOrthographic, kFisheye };

// Where a point lands in the image, and how that moves with it. Also holds their gradient.
struct LensImage {
  Vec2 pixel;
  Mat23 jacobian;
};

// Far outside the picture a pinhole's Jacobian grows without bound, so it is taken no further out
// than this share of the image's size.
constexpr float kJacobianMargin = 0.15f;

SPLAT_INLINE float clamp_to_margin(float offset, float center, int32_t size) {
  return clamp(offset, -kJacobianMargin * size - center, (1 + kJacobianMargin) * size - center);
}

SPLAT_INLINE LensImage pinhole(const Camera& camera, ImageSize size, Vec3 p) {
  const float inverse_z = 1.0f / p.z;
  const Vec2 zoom{camera.focal.x * inverse_z, camera.focal.y * inverse_z};
  const Vec2 offset{zoom.x * p.x, zoom.y * p.y};
  return {offset + camera.center,
          {{zoom.x, 0, -clamp_to_margin(offset.x, camera.center.x, size.width) * inverse_z},
           {0, zoom.y, -clamp_to_margin(offset.y, camera.center.y, size.height) * inverse_z}}};
}

// The part of `pinhole_backward` that belongs to one image axis.
struct PinholeAxisGradient {
  float coordinate, inverse_z, focal, center;
};

SPLAT_INLINE PinholeAxisGradient pinhole_axis_backward(float focal, float center, int32_t size,
                                                       float coordinate, float inverse_z,
                                                       float d_pixel, float d_zoom, float d_slant) {
  const float zoom = focal * inverse_z;
  const float offset = zoom * coordinate;
  const float clamped = clamp_to_margin(offset, center, size);
  const float d_clamped = -d_slant * inverse_z;
  const bool is_inside = clamped == offset;
  const float d_offset = d_pixel + (is_inside ? d_clamped : 0);
  d_zoom += d_offset * coordinate;
  return {d_offset * zoom, d_zoom * focal - d_slant * clamped, d_zoom * inverse_z,
          d_pixel - (is_inside ? 0 : d_clamped)};
}

SPLAT_INLINE Vec3 pinhole_backward(const Camera& camera, ImageSize size, Vec3 p, const LensImage& d,
                                   Camera& d_camera) {
  const float inverse_z = 1.0f / p.z;
  const auto x = pinhole_axis_backward(camera.focal.x, camera.center.x, size.width, p.x, inverse_z,
                                       d.pixel.x, d.jacobian.x.x, d.jacobian.x.z);
  const auto y = pinhole_axis_backward(camera.focal.y, camera.center.y, size.height, p.y, inverse_z,
                                       d.pixel.y, d.jacobian.y.y, d.jacobian.y.z);
  d_camera.focal = d_camera.focal + Vec2{x.focal, y.focal};
  d_camera.center = d_camera.center + Vec2{x.center, y.center};
  return {x.coordinate, y.coordinate, -(x.inverse_z + y.inverse_z) * inverse_z * inverse_z};
}

SPLAT_INLINE LensImage with_intrinsics(const Camera& camera, const LensImage& unit) {
  const Vec2 f = camera.focal;
  return {Vec2{f.x * unit.pixel.x, f.y * unit.pixel.y} + camera.center,
          {f.x * unit.jacobian.x, f.y * unit.jacobian.y}};
}

SPLAT_INLINE LensImage with_intrinsics_backward(const Camera& camera, const LensImage& unit,
                                                const LensImage& d, Camera& d_camera) {
  d_camera.focal =
      d_camera.focal + Vec2{d.pixel.x * unit.pixel.x + dot(d.jacobian.x, unit.jacobian.x),
                            d.pixel.y * unit.pixel.y + dot(d.jacobian.y, unit.jacobian.y)};
  d_camera.center = d_camera.center + d.pixel;
  return with_intrinsics({{}, {}, camera.focal, {}}, d);
}

SPLAT_INLINE LensImage orthographic(Vec3 p) { return {{p.x, p.y}, {{1, 0, 0}, {0, 1, 0}}}; }

// The equidistant lens, worked out on the unit sphere so that no power of the distance overflows.
struct Fisheye {
  Vec3 unit;
  float inverse_distance;
  // θ/r, then (1/r)·∂/∂r of that, once and twice.
  float stretch, slope, bend;

  SPLAT_INLINE explicit Fisheye(Vec3 p) : inverse_distance(inverse_sqrt(dot(p, p))) {
    unit = inverse_distance * p;
    const float s = unit.x * unit.x + unit.y * unit.y;
    if (s < 0.02f && unit.z > 0) {
      // Near the axis the closed forms are 0/0.
      stretch = 1 + s * (1.0f / 6 + s * (3.0f / 40 + s * (5.0f / 112)));
      slope = -(2.0f / 3 + s * (1.0f / 5 + s * (3.0f / 28 + s * (5.0f / 72))));
      bend = 8.0f / 5 + s * (4.0f / 7 + s * (1.0f / 3));
    } else {
      const float r = sqrtf(s);
      stretch = atan2f(r, unit.z) / r;
      slope = (unit.z - stretch) / s;
      bend = (-2 * unit.z - 3 * slope) / s;
    }
  }

  SPLAT_INLINE LensImage image() const {
    const float x = unit.x, y = unit.y;
    return {{stretch * x, stretch * y},
            {inverse_distance * Vec3{stretch + slope * x * x, slope * x * y, -x},
             inverse_distance * Vec3{slope * x * y, stretch + slope * y * y, -y}}};
  }

  SPLAT_INLINE Vec3 backward(const LensImage& d) const {
    const float x = unit.x, y = unit.y;
    const Vec3 dx = d.jacobian.x, dy = d.jacobian.y;
    const float mixed = dx.y + dy.x, d_slope = dx.x * x * x + mixed * x * y + dy.y * y * y;
    const Vec3 through_jacobian =
        (dx.x + dy.y) * Vec3{slope * x, slope * y, -1} + d_slope * Vec3{bend * x, bend * y, 2} +
        slope * Vec3{2 * dx.x * x + mixed * y, mixed * x + 2 * dy.y * y, 0} - Vec3{dx.z, dy.z, 0} +
        2 * (dx.z * x + dy.z * y) * unit;
    const Mat23 jacobian = image().jacobian;
    return d.pixel.x * jacobian.x + d.pixel.y * jacobian.y +
           inverse_distance * inverse_distance * through_jacobian;
  }
};

SPLAT_INLINE LensImage look_through(Lens lens, const Camera& camera, ImageSize size, Vec3 p) {
  if (lens == Lens::kPinhole) return pinhole(camera, size, p);
  return with_intrinsics(camera, lens == Lens::kFisheye ? Fisheye(p).image() : orthographic(p));
}

SPLAT_INLINE Vec3 look_through_backward(Lens lens, const Camera& camera, ImageSize size, Vec3 p,
                                        const LensImage& d, Camera& d_camera) {
  if (lens == Lens::kPinhole) return pinhole_backward(camera, size, p, d, d_camera);
  if (lens == Lens::kOrthographic) {
    const Vec2 d_unit = with_intrinsics_backward(camera, orthographic(p), d, d_camera).pixel;
    return {d_unit.x, d_unit.y, 0};
  }
  const Fisheye fisheye(p);
  return fisheye.backward(with_intrinsics_backward(camera, fisheye.image(), d, d_camera));
}

}  // namespace jax_splat
