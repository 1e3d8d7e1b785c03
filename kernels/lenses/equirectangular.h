// The panorama: longitude across, and latitude down. Its footprint is the wrapped one.
#pragma once

#include "lenses/lens.h"

namespace jax_splat {

struct Equirectangular : Lens<Equirectangular> {
  static constexpr const char* kName = "equirectangular";
  static constexpr bool kSeesBehind = true;

  SPLAT_INLINE static float clearance(Vec3 d) { return sqrtf(d.x * d.x + d.z * d.z); }

  template <class Real>
  SPLAT_INLINE static Vector2<Real> project(Vector3<Real> p) {
    // A pole has no longitude, so a point on one is drawn as if it were just in front of it.
    constexpr float kNearPole = 1e-6f;
    const float height = fabsf(scalar(p.y));
    if (max(fabsf(scalar(p.x)), fabsf(scalar(p.z))) < kNearPole * height)
      p.z = p.z + 2 * kNearPole * height;
    return {atan2(p.x, p.z), atan2(p.y, sqrt(p.x * p.x + p.z * p.z))};
  }
};

}  // namespace jax_splat
