// The derivative of a Gaussian's placement. It is linear, so the gradient of each of the
// placement's fields is taken apart, when it is known. Little need be kept meanwhile, which spares
// registers.
#pragma once

#include "stages/placement.h"

namespace jax_splat {

// Its methods add to `d_mean` and `d_view`. Call `finish` last.
class PlacementBackward {
 public:
  SPLAT_INLINE PlacementBackward(const Options& options, Vec3& d_mean, View<float>& d_view)
      : options_(options), d_mean_(d_mean), d_view_(d_view) {}

  SPLAT_INLINE void add_frame(const View<float>& view, Vec3 mean, float time, Vec3 d_point,
                              Mat3 d_linear) {
    const Affine<float> pose = pose_at(view.camera, time, options_);
    if (options_.has_motion) {
      d_view_.motion.linear = d_view_.motion.linear + transpose(pose.linear) * d_linear;
      d_linear = d_linear * transpose(view.motion.linear);
    }
    d_pose_.linear = d_linear;
    add_point(view, mean, pose, d_point);
  }

  SPLAT_INLINE void add_sight(const View<float>& view, Vec3 mean, float time, Vec3 d) {
    const Affine<float> pose = pose_at(view.camera, time, options_);
    if (options_.has_motion) {
      const Vec3 sight = view.motion(mean) - eye_of(view, pose, options_);
      d_view_.motion.linear = d_view_.motion.linear + outer(sight, d);
      d = view.motion.linear * d;
    }
    origin_backward(pose, -d, d_pose_);
    add_moved(view, mean, d);
  }

  // `wanted` is a count of the numbers in `LensInputs`.
  SPLAT_INLINE void finish(const View<float>& view, Vec3 mean, float time, ImageSize size,
                           int wanted, bool wants_shutter) {
    const Camera<float>& camera = view.camera;
    if (options_.has_shutter) {
      if (!is_clipped(time)) add_time(view, mean, time, size, wanted);
      const Twist<float> d_shutter =
          gradient(camera.shutter, wants_shutter ? 6 : 0, [&](const auto& moving) SPLAT_LAMBDA {
            const Screw<Dual<float>> screw(moving, -time);
            return dot(tangent_of(screw.after(dual(camera.pose, {}))), d_pose_);
          });
      add_scaled(d_view_.camera.shutter, 1, d_shutter);
      const Screw<float> back(camera.shutter, time);
      d_pose_ = {back.turned(d_pose_.linear), back.turned(d_pose_.shift)};
    }
    d_view_.camera.pose = d_view_.camera.pose + d_pose_;
  }

 private:
  SPLAT_INLINE void add_point(const View<float>& view, Vec3 mean, const Affine<float>& pose,
                              Vec3 d) {
    add_moved(view, mean, apply_backward(pose, in_world(view, mean, options_), d, d_pose_));
  }

  SPLAT_INLINE void add_moved(const View<float>& view, Vec3 mean, Vec3 d) {
    d_mean_ =
        d_mean_ + (options_.has_motion ? apply_backward(view.motion, mean, d, d_view_.motion) : d);
  }

  // height·(time + ½) = row(time, ...) holds, so the time follows all that moves the row.
  SPLAT_INLINE void add_time(const View<float>& view, Vec3 mean, float time, ImageSize size,
                             int wanted) {
    const Twist<float>& shutter = view.camera.shutter;
    const Affine<float> pose = pose_at(view.camera, time, options_);
    const Vec3 point = pose(in_world(view, mean, options_));
    const Mat3 columns = transpose(pose.linear), d_columns = transpose(d_pose_.linear);
    const Vec3 torque = cross(columns.x, d_columns.x) + cross(columns.y, d_columns.y) +
                        cross(columns.z, d_columns.z);
    const float d_time =
        -dot(shutter.spin, torque) - dot(shutter.velocity_at(pose.shift), d_pose_.shift);
    const LensInputs<float> slope =
        gradient(LensInputs<float>{point, view.camera.intrinsics}, wanted,
                 [&](const auto& in) SPLAT_LAMBDA { return row_of(in, size, options_).tangent; });
    const float d_row = d_time / (size.height + dot(slope.point, shutter.velocity_at(point)));
    add_point(view, mean, pose, d_row * slope.point);
    add_scaled(d_view_.camera.intrinsics, d_row, slope.intrinsics);
  }

  const Options& options_;
  Vec3& d_mean_;
  View<float>& d_view_;
  Affine<float> d_pose_{};  // At the Gaussian's time.
};

}  // namespace jax_splat
