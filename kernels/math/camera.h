// A camera's pose and lens.
#pragma once

#include "math/vector.h"

namespace jax_splat {

// Also holds a camera's gradient.
struct Camera {
  Mat3 rotation;
  Vec3 translation;
  Vec2 focal, center;
};

struct ImageSize {
  int32_t width, height;
};

// The order of roundings is spelled out, so that every platform sorts by the same depths.
SPLAT_INLINE Vec3 to_camera(const Camera& camera, Vec3 point) {
  const Vec3 forward = camera.rotation.z;
  const float depth = fmaf(
      forward.x, point.x, fmaf(forward.y, point.y, fmaf(forward.z, point.z, camera.translation.z)));
  return {dot(camera.rotation.x, point) + camera.translation.x,
          dot(camera.rotation.y, point) + camera.translation.y, depth};
}

SPLAT_INLINE Vec3 to_camera_backward(const Camera& camera, Vec3 point, Vec3 d, Camera& d_camera) {
  d_camera.rotation = d_camera.rotation + outer(d, point);
  d_camera.translation = d_camera.translation + d;
  return d * camera.rotation;
}

// The true inverse, since an optimised or scaled pose is no exact rotation.
SPLAT_INLINE Vec3 position(const Camera& camera) {
  return -(camera.translation * inverse_transpose(camera.rotation));
}

SPLAT_INLINE void position_backward(const Camera& camera, Vec3 d, Camera& d_camera) {
  // The position is the point that `to_camera` takes to zero.
  to_camera_backward(camera, position(camera), -(inverse_transpose(camera.rotation) * d), d_camera);
}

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

}  // namespace jax_splat
