// A Gaussian's normal in the camera's frame: −normalize(Σ⁻¹·ray).
#pragma once

#include "outputs/output.h"

namespace jax_splat {

class SurfaceNormal {
 public:
  SPLAT_INLINE SurfaceNormal(const Gaussian& gaussian, const Camera& camera, Vec3 ray)
      : log_scales_(gaussian.log_scales),
        directions_(directions(gaussian)),
        inverse_transpose_(inverse_transpose(camera.rotation)),
        world_ray_(ray * inverse_transpose_) {
    // Σ⁻¹ times the smallest variance, which stays finite for a flat Gaussian.
    const Vec3 s = log_scales_;
    const float smallest = min(s.x, min(s.y, s.z));
    const auto weight = [&](float log_scale) {
      return log_scale == smallest ? 1.0f : expf(2 * (smallest - log_scale));
    };
    weights_ = {weight(s.x), weight(s.y), weight(s.z)};
    parts_ = hadamard(weights_, directions_ * world_ray_);
    unnormalized_ = inverse_transpose_ * (parts_ * directions_);
    const float length_squared = dot(unnormalized_, unnormalized_);
    inverse_length_ = length_squared > 0 ? rsqrt(length_squared) : 0;
  }

  // Zero for a flat Gaussian seen exactly edge on.
  SPLAT_INLINE Vec3 value() const { return -inverse_length_ * unnormalized_; }

  // Adds to both gradients, and returns that of `ray`.
  SPLAT_INLINE Vec3 backward(Vec3 d, EllipsoidGradient& d_ellipsoid, Camera& d_camera) const {
    const Vec3 d_world = (-inverse_length_ * (d - dot(d, value()) * value())) * inverse_transpose_;
    const Vec3 d_parts = directions_ * d_world;
    const Vec3 d_world_ray = hadamard(weights_, d_parts) * directions_;
    const Vec3 d_ray = inverse_transpose_ * d_world_ray;
    const auto rate = [](float log_scale) { return log_scale == -INFINITY ? 0.0f : -2.0f; };
    const Vec3 rates{rate(log_scales_.x), rate(log_scales_.y), rate(log_scales_.z)};
    Vec3 d_scales = hadamard(rates, hadamard(parts_, d_parts));
    // The three add up to zero. The smallest axis's would be rounding noise if computed directly.
    if (weights_.x == 1) {
      d_scales.x = -(d_scales.y + d_scales.z);
    } else if (weights_.y == 1) {
      d_scales.y = -(d_scales.x + d_scales.z);
    } else {
      d_scales.z = -(d_scales.x + d_scales.y);
    }
    d_ellipsoid.log_scales = d_ellipsoid.log_scales + d_scales;
    d_ellipsoid.torque =
        d_ellipsoid.torque + cross(parts_ * directions_, d_world) - cross(world_ray_, d_world_ray);
    d_camera.rotation =
        d_camera.rotation + outer(-unnormalized_, d_world) + outer(-d_ray, world_ray_);
    return d_ray;
  }

 private:
  Vec3 log_scales_;
  Mat3 directions_;
  Mat3 inverse_transpose_;  // R⁻ᵀ
  Vec3 world_ray_;
  Vec3 weights_;
  Vec3 parts_;         // Of Σ⁻¹·ray along the principal axes.
  Vec3 unnormalized_;  // Σ⁻¹·ray
  float inverse_length_;
};

struct Normal : Weighted<Vec3> {
  static constexpr const char *kName = "normal", *kSplatName = "splats.normals";

  SPLAT_INLINE static Vec3 of(const Seen& seen) {
    return SurfaceNormal(seen.gaussian, seen.camera, seen.ray).value();
  }

  SPLAT_INLINE static void of_backward(const Seen& seen, Vec3 d, SeenGradient& d_seen) {
    const SurfaceNormal normal(seen.gaussian, seen.camera, seen.ray);
    d_seen.ray = d_seen.ray + normal.backward(d, d_seen.ellipsoid, d_seen.camera);
  }
};

}  // namespace jax_splat
