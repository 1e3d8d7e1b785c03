// From a Gaussian's free parameters to its shape in the world, and back.
#pragma once

#include "math/vector.h"

namespace jax_splat {

struct Quaternion {
  float w;
  Vec3 v;
};

// One row of a scene, less its colour. Also holds that row's gradient.
struct Gaussian {
  Vec3 mean;
  Vec3 log_scales;
  Quaternion quat;
  float opacity_logit;
};

SPLAT_INLINE Gaussian operator+(const Gaussian& a, const Gaussian& b) {
  return {a.mean + b.mean,
          a.log_scales + b.log_scales,
          {a.quat.w + b.quat.w, a.quat.v + b.quat.v},
          a.opacity_logit + b.opacity_logit};
}

struct Ellipsoid {
  Vec3 mean;
  Mat3 axes;  // Each row is a principal axis, one standard deviation long.
  float opacity;
};

struct EllipsoidGradient {
  Vec3 mean;
  Vec3 log_scales;
  Vec3 torque;  // For a small turn about each of the world's axes.
  float log_opacity;

  SPLAT_INLINE void add_torque(Mat3 axes, Mat3 d) {
    torque = torque + cross(axes.x, d.x) + cross(axes.y, d.y) + cross(axes.z, d.z);
  }
};

struct UnitQuaternion {
  Quaternion unit;
  float inverse_norm;
};

// A zero quaternion gives NaN. Dividing by the largest part first keeps the squares in range.
SPLAT_INLINE UnitQuaternion normalize(Quaternion q) {
  const float largest = max(max(fabsf(q.w), fabsf(q.v.x)), max(fabsf(q.v.y), fabsf(q.v.z)));
  const float coarse = 1.0f / min(largest, 1e37f);
  const Quaternion scaled{coarse * q.w, coarse * q.v};
  const float fine = rsqrt(scaled.w * scaled.w + dot(scaled.v, scaled.v));
  return {{fine * scaled.w, fine * scaled.v}, coarse * fine};
}

SPLAT_INLINE float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }

// The principal axes at unit length, as rows.
SPLAT_INLINE Mat3 directions(const Gaussian& gaussian) {
  const Quaternion q = normalize(gaussian.quat).unit;
  const float w = q.w, x = q.v.x, y = q.v.y, z = q.v.z;
  return {{1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)},
          {2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)},
          {2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)}};
}

SPLAT_INLINE Ellipsoid activate(const Gaussian& gaussian) {
  const Mat3 unit = directions(gaussian);
  const Vec3 s = gaussian.log_scales;
  return {gaussian.mean,
          {expf(s.x) * unit.x, expf(s.y) * unit.y, expf(s.z) * unit.z},
          sigmoid(gaussian.opacity_logit)};
}

SPLAT_INLINE bool is_finite(const Ellipsoid& e) {
  return is_finite(e.mean) & is_finite(e.axes.x + e.axes.y + e.axes.z) & is_finite(e.opacity);
}

SPLAT_INLINE Gaussian activate_backward(const Gaussian& gaussian, const EllipsoidGradient& d) {
  // Turning by a small angle ω adds (0, ω/2)·q to q, so q's gradient is 2·(0, torque)·q.
  const UnitQuaternion q = normalize(gaussian.quat);
  const Vec3 torque = 2 * q.inverse_norm * d.torque;
  return {d.mean,
          d.log_scales,
          {-dot(torque, q.unit.v), q.unit.w * torque + cross(torque, q.unit.v)},
          d.log_opacity * sigmoid(-gaussian.opacity_logit)};
}

// The transpose of that. Its `torque` is the speed at which the ellipsoid turns.
SPLAT_INLINE EllipsoidGradient activate_tangent(const Gaussian& gaussian, const Gaussian& t) {
  const auto [q, inverse_norm] = normalize(gaussian.quat);
  return {t.mean, t.log_scales,
          2 * inverse_norm * (q.w * t.quat.v - t.quat.w * q.v + cross(q.v, t.quat.v)),
          t.opacity_logit * sigmoid(-gaussian.opacity_logit)};
}

}  // namespace jax_splat
