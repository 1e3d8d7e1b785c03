// The pinhole. Its Jacobian is clamped, so it is not the derivative of its map, and is written out.
#pragma once

#include "lenses/lens.h"

namespace jax_splat {

class Pinhole : public Lens<Pinhole> {
 public:
  static constexpr const char* kName = "pinhole";

  SPLAT_INLINE static LensImage image(const Camera& camera, ImageSize size, Vec3 p) {
    const float inverse_z = 1.0f / p.z;
    const Vec2 zoom{camera.focal.x * inverse_z, camera.focal.y * inverse_z};
    const Vec2 offset{zoom.x * p.x, zoom.y * p.y};
    return {offset + camera.center,
            {{zoom.x, 0, -clamp_to_margin(offset.x, camera.center.x, size.width) * inverse_z},
             {0, zoom.y, -clamp_to_margin(offset.y, camera.center.y, size.height) * inverse_z}}};
  }

  SPLAT_INLINE static Vec3 image_backward(const Camera& camera, ImageSize size, Vec3 p,
                                          const LensImage& d, Camera& d_camera) {
    const float inverse_z = 1.0f / p.z;
    const auto x = axis_backward(camera.focal.x, camera.center.x, size.width, p.x, inverse_z,
                                 d.pixel.x, d.jacobian.x.x, d.jacobian.x.z);
    const auto y = axis_backward(camera.focal.y, camera.center.y, size.height, p.y, inverse_z,
                                 d.pixel.y, d.jacobian.y.y, d.jacobian.y.z);
    d_camera.focal = d_camera.focal + Vec2{x.focal, y.focal};
    d_camera.center = d_camera.center + Vec2{x.center, y.center};
    return {x.coordinate, y.coordinate, -(x.inverse_z + y.inverse_z) * inverse_z * inverse_z};
  }

 private:
  // Far outside the picture the Jacobian grows without bound, so it is taken no further out than
  // this share of the image's size.
  static constexpr float kMargin = 0.15f;

  SPLAT_INLINE static float clamp_to_margin(float offset, float center, int32_t size) {
    return clamp(offset, -kMargin * size - center, (1 + kMargin) * size - center);
  }

  struct AxisGradient {
    float coordinate, inverse_z, focal, center;
  };

  SPLAT_INLINE static AxisGradient axis_backward(float focal, float center, int32_t size,
                                                 float coordinate, float inverse_z, float d_pixel,
                                                 float d_zoom, float d_slant) {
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
};

}  // namespace jax_splat
