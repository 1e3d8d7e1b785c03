// A camera's pose and intrinsics.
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

}  // namespace jax_splat
