// Loads and stores of single Gaussians and cameras.
#pragma once

#include "math/harmonics.h"
#include "stages/arrays.h"
#include "stages/placement.h"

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
  auto numbers = numbers_of(gradient);
  SPLAT_UNROLL
  for (float& x : numbers.at) x = is_finite(x) ? clamp(x, -kLargest, kLargest) : x;
  return array.precision == Precision::kFloat16 ? bit_cast<Value>(numbers) : gradient;
}

// All but `rest`, whose rows are long enough to deserve a wider store.
SPLAT_CALLED_ON_HOST void store_row(const SceneArrays& scene, const Batch& batch,
                                    const Options& options, uint32_t view, uint32_t row,
                                    Gaussian gaussian, Vec3 base) {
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

// The top three rows of a 4×4 matrix.
SPLAT_INLINE Affine<float> load_affine(const float* matrix) {
  const Quad* rows = reinterpret_cast<const Quad*>(matrix);
  const Quad x = rows[0], y = rows[1], z = rows[2];
  const auto linear = [](const Quad& row) { return Vec3{row.at[0], row.at[1], row.at[2]}; };
  return {{linear(x), linear(y), linear(z)}, {x.at[3], y.at[3], z.at[3]}};
}

SPLAT_INLINE Numbers<12> top_rows(const Affine<float>& map) {
  const auto [x, y, z] = map.linear;
  return {{x.x, x.y, x.z, map.shift.x, y.x, y.y, y.z, map.shift.y, z.x, z.y, z.z, map.shift.z}};
}

template <class Value>
SPLAT_INLINE Value load(const Batched<float>& array, const Batch& batch, uint32_t view) {
  return array ? *reinterpret_cast<const Value*>(array.at(batch, view)) : Value{};
}

// What every camera has.
struct alignas(16) PlainCamera {
  Affine<float> pose;
  Vec2 focal, center;
  Vec3 eye;
};

SPLAT_INLINE PlainCamera load_camera(const CameraArrays& cameras, const Batch& batch,
                                     uint32_t view) {
  const Affine<float> pose = load_affine(cameras.poses.at(batch, view));
  return {pose, *reinterpret_cast<const Vec2*>(cameras.focals.at(batch, view)),
          *reinterpret_cast<const Vec2*>(cameras.centers.at(batch, view)), pose.origin()};
}

// Here and in `load_view`, a tangent that is absent reads as zero.
SPLAT_INLINE PlainCamera load_camera_tangent(const CameraArrays& t, const Batch& batch,
                                             uint32_t view) {
  return {t.poses ? load_affine(t.poses.at(batch, view)) : Affine<float>{},
          load<Vec2>(t.focals, batch, view), load<Vec2>(t.centers, batch, view)};
}

// The index of a row's matrix, or −1 if it stays where it is.
SPLAT_INLINE int32_t part_of(const MotionArrays& motion, const Job& job, uint32_t view,
                             uint32_t row) {
  const uint32_t part = motion.parts ? motion.parts.at(job.batch, view)[row] : row;
  return part < static_cast<uint32_t>(job.parts) ? static_cast<int32_t>(part) : -1;
}

// `part` counts only if there is a motion. A row with none gets the motion `still`.
SPLAT_INLINE View<float> load_view(const PlainCamera& plain, const Inputs& inputs,
                                   const Batch& batch, const Options& options, uint32_t view,
                                   int32_t part,
                                   const Affine<float>& still = Affine<float>::identity()) {
  View<float> loaded{{plain.pose, {plain.focal, plain.center}}, plain.eye, still};
  if (options.distortions > 0 && inputs.cameras.distortions) {
    const float* given = inputs.cameras.distortions.at(batch, view);
    SPLAT_UNROLL
    for (int i = 0; i < kMostDistortions; ++i)
      loaded.camera.intrinsics.distortion[i] = i < options.distortions ? given[i] : 0;
  }
  if (options.has_shutter)
    loaded.camera.shutter = load<Twist<float>>(inputs.cameras.shutters, batch, view);
  if (options.has_motion && part >= 0 && inputs.motion.matrices)
    loaded.motion = load_affine(inputs.motion.matrices.at(batch, view) + 16 * int64_t{part});
  return loaded;
}

SPLAT_INLINE Bounds load_bounds(const CameraArrays& cameras, const Job& job, const Options& options,
                                uint32_t view) {
  return {job.size, options.distortions > 0 ? *cameras.folds.at(job.batch, view) : 0,
          options.wraps ? job.period(view) : 0,
          options.is_traced() ? load<Vec2>(cameras.cones, job.batch, view) : Vec2{}};
}

// Calls add(address, value) for each number of a camera's gradient that is wanted.
template <class Add>
SPLAT_INLINE void add_camera(const CameraArrays& cameras, const Batch& batch,
                             const Options& options, uint32_t view, const Camera<float>& camera,
                             Add add) {
  const auto add_all = [&](const Batched<float>& array, const auto& value, int count) SPLAT_LAMBDA {
    if (!array || count == 0) return;
    float* to = array.at(batch, view);
    const auto numbers = numbers_of(value);
    SPLAT_UNROLL
    for (int i = 0; i < static_cast<int>(sizeof(value) / sizeof(float)); ++i) {
      if (i < count) add(to + i, numbers.at[i]);
    }
  };
  add_all(cameras.poses, top_rows(camera.pose), 12);
  add_all(cameras.focals, camera.intrinsics.focal, 2);
  add_all(cameras.centers, camera.intrinsics.center, 2);
  add_all(cameras.distortions, camera.intrinsics.distortion, options.distortions);
  add_all(cameras.shutters, camera.shutter, options.has_shutter ? 6 : 0);
}

}  // namespace jax_splat
