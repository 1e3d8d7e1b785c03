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

// Also holds the gradient of its first two fields.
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
SPLAT_INLINE Vector3<Real> eye_of(const View<Real>& view, const Affine<Real>& pose,
                                  const Options& options) {
  return options.has_shutter ? pose.origin() : view.eye;
}

template <class Real>
SPLAT_INLINE Placement<Real> place_at(Real time, const View<Real>& view, Vector3<Real> mean,
                                      const Options& options) {
  mean = in_world(view, mean, options);
  const Affine<Real> pose = pose_at(view.camera, time, options);
  const Vector3<Real> sight = mean - eye_of(view, pose, options);
  if (!options.has_motion) return {pose(mean), pose.linear, sight, time};
  return {pose(mean), pose.linear * view.motion.linear, sight * view.motion.linear, time};
}

SPLAT_INLINE Placement<float> place(const View<float>& view, Vec3 mean, ImageSize size,
                                    const Options& options) {
  const Vec3 at_rest = view.camera.pose(in_world(view, mean, options));
  const float time = options.has_shutter ? read_time(view.camera, at_rest, size, options) : 0;
  return place_at(time, view, mean, options);
}

}  // namespace jax_splat
