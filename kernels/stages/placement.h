// Where a Gaussian lies before a camera: carried by its part's motion, and seen from the pose that
// a rolling shutter has when it reads that Gaussian's row.
#pragma once

#include "stages/options.h"

namespace jax_splat {

// One view of one Gaussian, less the Gaussian. What the options leave out is not read.
template <class Real>
struct View {
  Camera<Real> camera;
  Vector3<Real> eye;  // `camera.pose.origin()`, which all rows share.
  Affine<Real> motion;
};

// Also holds the gradient of its first three fields.
template <class Real>
struct Placement {
  Vector3<Real> point;   // The mean, in the camera's frame.
  Matrix3<Real> linear;  // From the Gaussian's frame to the camera's.
  Vector3<Real> sight;   // The direction along which harmonics are read, at any length.
  Real time;             // From −½ at the top row to ½ at the bottom.
};

template <class Real>
SPLAT_INLINE Real row_of(const LensInputs<Real>& in, ImageSize size, const Options& options) {
  Real row(0.0f);
  Lenses::with(options.lens, [&](auto lens) SPLAT_LAMBDA { row = lens.image(in, size).pixel.y; });
  return row;
}

// The time at which the shutter reads the row on which a point then lands.
SPLAT_INLINE float read_time(const Camera<float>& camera, Vec3 point, ImageSize size,
                             const Options& options) {
  // Iterating fails to settle for a point that crosses the picture as fast as the shutter does.
  // Bisection then finishes the search.
  constexpr int kIterations = 16, kBisections = 20;
  constexpr float kSettled = 1e-6f;
  float time = 0, early = -0.5f, late = 0.5f;
  Vec3 moved = point;
  SPLAT_NO_UNROLL
  for (int step = 0; step < kIterations + kBisections; ++step) {
    const float row = row_of<float>({moved, camera.intrinsics}, size, options);
    const float next = clamp(row / size.height, 0.0f, 1.0f) - 0.5f;
    if (fabsf(next - time) <= kSettled) return next;
    (next > time ? early : late) = time;
    time = step < kIterations ? next : 0.5f * (early + late);
    moved = Screw<float>(camera.shutter, -time)(point);
  }
  return time;
}

SPLAT_INLINE bool is_clipped(float time) { return fabsf(time) >= 0.5f; }

template <class Real>
SPLAT_INLINE Vector3<Real> in_world(const View<Real>& view, Vector3<Real> mean,
                                    const Options& options) {
  return options.has_motion ? view.motion(mean) : mean;
}

template <class Real>
SPLAT_INLINE Affine<Real> pose_at(const Camera<Real>& camera, Real time, const Options& options) {
  return options.has_shutter ? Screw<Real>(camera.shutter, -time).after(camera.pose) : camera.pose;
}

template <class Real>
SPLAT_INLINE Placement<Real> place_at(Real time, const View<Real>& view, Vector3<Real> mean,
                                      const Options& options) {
  mean = in_world(view, mean, options);
  const Affine<Real> pose = pose_at(view.camera, time, options);
  const Vector3<Real> sight = mean - (options.has_shutter ? pose.origin() : view.eye);
  if (!options.has_motion) return {pose(mean), pose.linear, sight, time};
  return {pose(mean), pose.linear * view.motion.linear, sight * view.motion.linear, time};
}

SPLAT_INLINE Placement<float> place(const View<float>& view, Vec3 mean, ImageSize size,
                                    const Options& options) {
  const Vec3 at_rest = view.camera.pose(in_world(view, mean, options));
  const float time = options.has_shutter ? read_time(view.camera, at_rest, size, options) : 0;
  return place_at(time, view, mean, options);
}

// Adds to the gradient of the view, and returns that of the mean. `wanted` is a count of the
// numbers in `LensInputs`.
SPLAT_INLINE Vec3 place_backward(const View<float>& view, Vec3 mean, const Placement<float>& placed,
                                 ImageSize size, const Options& options, Placement<float> d,
                                 int wanted, bool wants_shutter, View<float>& d_view) {
  const Camera<float>& camera = view.camera;
  const Affine<float> pose = pose_at(camera, placed.time, options);
  const Vec3 moved = in_world(view, mean, options);
  if (options.has_motion) {
    const Vec3 sight = moved - (options.has_shutter ? pose.origin() : view.eye);
    const Mat3& linear = view.motion.linear;
    d_view.motion.linear =
        d_view.motion.linear + transpose(pose.linear) * d.linear + outer(sight, d.sight);
    d.linear = d.linear * transpose(linear), d.sight = linear * d.sight;
  }
  Affine<float> d_pose{d.linear, {}};
  Vec3 d_moved = apply_backward(pose, moved, d.point, d_pose) + d.sight;
  origin_backward(pose, -d.sight, d_pose);

  if (options.has_shutter) {
    const Twist<float>& shutter = camera.shutter;
    if (!is_clipped(placed.time)) {
      // height·(time + ½) = row(time, ...) holds, so the time follows all that moves the row.
      const Mat3 columns = transpose(pose.linear), d_columns = transpose(d_pose.linear);
      const Vec3 torque = cross(columns.x, d_columns.x) + cross(columns.y, d_columns.y) +
                          cross(columns.z, d_columns.z);
      const float d_time =
          -dot(shutter.spin, torque) - dot(shutter.velocity_at(pose.shift), d_pose.shift);
      const LensInputs<float> slope =
          gradient(LensInputs<float>{placed.point, camera.intrinsics}, wanted,
                   [&](const auto& in) SPLAT_LAMBDA { return row_of(in, size, options).tangent; });
      const float d_row =
          d_time / (size.height + dot(slope.point, shutter.velocity_at(placed.point)));
      d_moved = d_moved + apply_backward(pose, moved, d_row * slope.point, d_pose);
      add_scaled(d_view.camera.intrinsics, d_row, slope.intrinsics);
    }
    const Twist<float> d_shutter =
        gradient(shutter, wants_shutter ? 6 : 0, [&](const auto& moving) SPLAT_LAMBDA {
          const Screw<Dual<float>> screw(moving, -placed.time);
          return dot(tangent_of(screw.after(dual(camera.pose, {}))), d_pose);
        });
    add_scaled(d_view.camera.shutter, 1, d_shutter);
    const Screw<float> back(shutter, placed.time);
    d_pose = {back.turned(d_pose.linear), back.turned(d_pose.shift)};
  }
  d_view.camera.pose = d_view.camera.pose + d_pose;
  return options.has_motion ? apply_backward(view.motion, mean, d_moved, d_view.motion) : d_moved;
}

}  // namespace jax_splat
