// The pinhole. Its Jacobian is clamped, so it is not the derivative of its map, and is written out.
#pragma once

#include "lenses/lens.h"

namespace jax_splat {

class Pinhole : public Lens<Pinhole> {
 public:
  static constexpr const char* kName = "pinhole";

  template <class Real>
  SPLAT_INLINE static Linearized<Real> image(const LensInputs<Real>& in, ImageSize size) {
    const Vector2<Real> focal = in.intrinsics.focal, center = in.intrinsics.center;
    const Real inverse_z = 1.0f / in.point.z;
    const Vector2<Real> zoom{focal.x * inverse_z, focal.y * inverse_z};
    const Vector2<Real> offset{zoom.x * in.point.x, zoom.y * in.point.y};
    return {offset + center,
            {{zoom.x, 0.0f, -clamp_to_margin(offset.x, center.x, size.width) * inverse_z},
             {0.0f, zoom.y, -clamp_to_margin(offset.y, center.y, size.height) * inverse_z}}};
  }

  SPLAT_INLINE static LensInputs<float> image_backward(const LensInputs<float>& in, ImageSize size,
                                                       const LensImage& d, int) {
    const Vec2 focal = in.intrinsics.focal, center = in.intrinsics.center;
    const float inverse_z = 1.0f / in.point.z;
    const auto x = axis_backward(focal.x, center.x, size.width, in.point.x, inverse_z, d.pixel.x,
                                 d.jacobian.x.x, d.jacobian.x.z);
    const auto y = axis_backward(focal.y, center.y, size.height, in.point.y, inverse_z, d.pixel.y,
                                 d.jacobian.y.y, d.jacobian.y.z);
    return {{x.coordinate, y.coordinate, -(x.inverse_z + y.inverse_z) * inverse_z * inverse_z},
            {{x.focal, y.focal}, {x.center, y.center}}};
  }

  // Far outside the picture the Jacobian grows without bound, so it is taken no further out than
  // a share of the image's size.
  template <class Real>
  SPLAT_INLINE static Real clamp_to_margin(Real offset, Real center, int32_t size) {
    constexpr float kMargin = 0.15f;
    return clamp<Real>(offset, -kMargin * size - center, (1 + kMargin) * size - center);
  }

 private:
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
