// Loads and stores of single Gaussians, cameras and pixels.
#pragma once

#include "common/arrays.h"

namespace jax_splat {

// `Value` is a struct of floats. An absent array reads as zero.
template <class Value>
SPLAT_INLINE Value load(Batched<const float> array, const Batch& batch, uint32_t view,
                        int64_t row) {
  return array ? reinterpret_cast<const Value*>(array.at(batch, view))[row] : Value{};
}

// For an array that is known to be there.
template <class Value>
SPLAT_INLINE const Value& row_of(Batched<const float> array, const Batch& batch, uint32_t view,
                                 int64_t row) {
  return reinterpret_cast<const Value*>(array.at(batch, view))[row];
}

// Does nothing for an absent array.
template <class Value>
SPLAT_INLINE void store(Batched<float> array, const Batch& batch, uint32_t view, int64_t row,
                        Value value) {
  if (array) reinterpret_cast<Value*>(array.at(batch, view))[row] = value;
}

SPLAT_INLINE Gaussian load_gaussian(const SceneArrays<const float>& scene, const Batch& batch,
                                    uint32_t view, uint32_t row) {
  return {row_of<Vec3>(scene.means, batch, view, row),
          row_of<Vec3>(scene.log_scales, batch, view, row),
          row_of<Quaternion>(scene.quats, batch, view, row),
          row_of<float>(scene.opacity_logits, batch, view, row)};
}

// All but `rest`, whose rows are long enough to deserve a wider store.
SPLAT_INLINE void store_gaussian(const SceneArrays<float>& scene, const Batch& batch, uint32_t view,
                                 uint32_t row, const Gaussian& gaussian, Vec3 color) {
  store(scene.means, batch, view, row, gaussian.mean);
  store(scene.log_scales, batch, view, row, gaussian.log_scales);
  store(scene.quats, batch, view, row, gaussian.quat);
  store(scene.opacity_logits, batch, view, row, gaussian.opacity_logit);
  store(scene.colors, batch, view, row, color);
}

SPLAT_INLINE Camera load_camera(const CameraArrays<const float>& cameras, const Batch& batch,
                                uint32_t view) {
  const float* m = cameras.poses.at(batch, view);
  return {{{m[0], m[1], m[2]}, {m[4], m[5], m[6]}, {m[8], m[9], m[10]}},
          {m[3], m[7], m[11]},
          row_of<Vec2>(cameras.focals, batch, view, 0),
          row_of<Vec2>(cameras.centers, batch, view, 0)};
}

// Calls add(address, value) for each number of a camera's gradient that is wanted.
template <class Add>
SPLAT_INLINE void add_camera(const CameraArrays<float>& cameras, const Batch& batch, uint32_t view,
                             const Camera& camera, Add add) {
  const auto add_pair = [&](float* to, Vec2 pair) { add(to, pair.x), add(to + 1, pair.y); };
  const auto add_row = [&](float* to, Vec3 rotation, float translation) {
    add_pair(to, {rotation.x, rotation.y}), add_pair(to + 2, {rotation.z, translation});
  };
  if (cameras.poses) {
    float* pose = cameras.poses.at(batch, view);
    add_row(pose, camera.rotation.x, camera.translation.x);
    add_row(pose + 4, camera.rotation.y, camera.translation.y);
    add_row(pose + 8, camera.rotation.z, camera.translation.z);
  }
  if (cameras.focals) add_pair(cameras.focals.at(batch, view), camera.focal);
  if (cameras.centers) add_pair(cameras.centers.at(batch, view), camera.center);
}

}  // namespace jax_splat
