// A Gaussian's normal in the camera's frame: −normalize(Σ⁻¹·ray).
#pragma once

#include "outputs/output.h"

namespace jax_splat {

// Σ⁻¹ is needed only up to a factor. That keeps it finite for a flat Gaussian, and for one that a
// singular motion has flattened.
template <class Real>
class SurfaceNormal {
 public:
  SPLAT_INLINE explicit SurfaceNormal(const Seen<Real>& seen) : seen_(seen) {
    float largest = 0;
    const auto entries = numbers_of(cofactors(value_of(seen.linear)));
    SPLAT_UNROLL
    for (const float entry : entries.at) largest = max(largest, fabsf(entry));
    scale_ = largest > 1e-30f ? 1 / largest : 0;
    cofactors_ = Real(scale_) * cofactors(seen.linear);
    own_ray_ = seen.ray * cofactors_;

    const Vec3 s = value_of(seen.log_scales);
    const float smallest = min(s.x, min(s.y, s.z));
    const auto weight = [&](Real log_scale) {
      return scalar(log_scale) == -INFINITY ? Real(1.0f) : exp(2.0f * (smallest - log_scale));
    };
    weights_ = {weight(seen.log_scales.x), weight(seen.log_scales.y), weight(seen.log_scales.z)};
    parts_ = hadamard(weights_, seen.directions * own_ray_);
    unnormalized_ = cofactors_ * (parts_ * seen.directions);
  }

  // Zero for a flat Gaussian seen exactly edge on.
  SPLAT_INLINE Vector3<Real> value() const {
    return -inverse_length(unnormalized_) * unnormalized_;
  }

  SPLAT_INLINE void backward(Vec3 d, SeenGradient& d_seen) const {
    const Mat3& directions = seen_.directions;
    const Vec3 d_unnormalized = -normalize_backward(unnormalized_, d);
    const Vec3 own_normal = parts_ * directions, d_own_normal = d_unnormalized * cofactors_;
    const Vec3 d_parts = directions * d_own_normal;
    const Vec3 d_own_ray = hadamard(weights_, d_parts) * directions;
    const auto rate = [](float log_scale) { return log_scale == -INFINITY ? 0.0f : -2.0f; };
    const Vec3 s = seen_.log_scales;
    Vec3 d_scales = hadamard(Vec3{rate(s.x), rate(s.y), rate(s.z)}, hadamard(parts_, d_parts));
    // The three add up to zero. The smallest axis's would be rounding noise if computed directly.
    if (weights_.x == 1) {
      d_scales.x = -(d_scales.y + d_scales.z);
    } else if (weights_.y == 1) {
      d_scales.y = -(d_scales.x + d_scales.z);
    } else {
      d_scales.z = -(d_scales.x + d_scales.y);
    }
    EllipsoidGradient& d_ellipsoid = d_seen.ellipsoid;
    d_ellipsoid.log_scales = d_ellipsoid.log_scales + d_scales;
    d_ellipsoid.torque =
        d_ellipsoid.torque + cross(own_normal, d_own_normal) - cross(own_ray_, d_own_ray);
    const Mat3 d_cofactors = outer(d_unnormalized, own_normal) + outer(seen_.ray, d_own_ray);
    d_seen.linear = d_seen.linear + cofactors_backward(seen_.linear, scale_ * d_cofactors);
    d_seen.ray = d_seen.ray + cofactors_ * d_own_ray;
  }

 private:
  Seen<Real> seen_;
  float scale_;
  Matrix3<Real> cofactors_;     // Of `seen.linear`, times `scale_`.
  Vector3<Real> own_ray_;       // In the Gaussian's frame.
  Vector3<Real> weights_;       // The inverse variances, times the smallest variance.
  Vector3<Real> parts_;         // Of Σ⁻¹·ray along the principal axes.
  Vector3<Real> unnormalized_;  // Σ⁻¹·ray
};

struct Normal : Weighted<Vec3> {
  static constexpr const char *kName = "normal", *kSplatName = "splats.normals";

  template <class Real>
  SPLAT_INLINE static Vector3<Real> of(const Seen<Real>& seen) {
    return SurfaceNormal<Real>(seen).value();
  }

  SPLAT_INLINE static void of_backward(const Seen<float>& seen, Vec3 d, SeenGradient& d_seen) {
    SurfaceNormal<float>(seen).backward(d, d_seen);
  }
};

}  // namespace jax_splat
