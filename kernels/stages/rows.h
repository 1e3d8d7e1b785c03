// Loads and stores of single Gaussians and cameras.
#pragma once

#include "math/harmonics.h"
#include "stages/arrays.h"

namespace jax_splat {

struct SceneRow {
  Gaussian gaussian;
  Vec3 base;  // The colour or its first coefficient. Zero for wide colours.
};

SPLAT_INLINE SceneRow load_row(const SceneArrays& scene, const Job& job, uint32_t view,
                               uint32_t row) {
  const Batch& batch = job.batch;
  const Fetched<Vec3> mean(scene.means, batch, view, row),
      log_scales(scene.log_scales, batch, view, row);
  const Fetched<Quaternion> quat(scene.quats, batch, view, row);
  const Fetched<float> logit(scene.opacity_logits, batch, view, row);
  const Vec3 base = job.is_wide() ? Vec3{} : Fetched<Vec3>(scene.colors, batch, view, row).get();
  return {{mean.get(), log_scales.get(), quat.get(), logit.get()}, base};
}

// A gradient that float16 cannot hold becomes the largest that it can. Infinities and NaNs stay.
template <class Value>
SPLAT_INLINE Value saturated(const Floats& array, Value gradient) {
  constexpr float kLargest = 65504;
  auto numbers = bit_cast<Numbers<sizeof(Value) / sizeof(float)>>(gradient);
  SPLAT_UNROLL
  for (float& x : numbers.at) x = is_finite(x) ? clamp(x, -kLargest, kLargest) : x;
  return array.precision == Precision::kFloat16 ? bit_cast<Value>(numbers) : gradient;
}

// All but `rest`, whose rows are long enough to deserve a wider store.
SPLAT_INLINE void store_row(const SceneArrays& scene, const Batch& batch, const Options& options,
                            uint32_t view, uint32_t row, Gaussian gaussian, Vec3 base) {
  // A flat Gaussian's normal can turn faster than float16 holds at any scale of the loss. Other
  // gradients still overflow, since loss scaling watches for that. See jax_splat/_ffi/rounding.py.
  if (options.extras >> Extras::index_of<Normal>() & 1) {
    gaussian = {saturated(scene.means, gaussian.mean),
                saturated(scene.log_scales, gaussian.log_scales),
                saturated(scene.quats, gaussian.quat), gaussian.opacity_logit};
  }
  store(scene.means, batch, view, row, gaussian.mean);
  store(scene.log_scales, batch, view, row, gaussian.log_scales);
  store(scene.quats, batch, view, row, gaussian.quat);
  store(scene.opacity_logits, batch, view, row, gaussian.opacity_logit);
  store(scene.colors, batch, view, row, base);
}

template <int K>
SPLAT_INLINE char* rest_of(const SceneArrays& scene, const Batch& batch, uint32_t view,
                           int64_t row) {
  return K > 1 ? scene.rest.address(batch, view, row * rest_floats(K)) : nullptr;
}

SPLAT_INLINE Camera load_camera(const CameraArrays& cameras, const Batch& batch, uint32_t view) {
  const float* m = cameras.poses.at(batch, view);
  return {{{m[0], m[1], m[2]}, {m[4], m[5], m[6]}, {m[8], m[9], m[10]}},
          {m[3], m[7], m[11]},
          *reinterpret_cast<const Vec2*>(cameras.focals.at(batch, view)),
          *reinterpret_cast<const Vec2*>(cameras.centers.at(batch, view))};
}

// Calls add(address, value) for each number of a camera's gradient that is wanted.
template <class Add>
SPLAT_INLINE void add_camera(const CameraArrays& cameras, const Batch& batch, uint32_t view,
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
