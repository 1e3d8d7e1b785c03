// The equidistant fisheye: a point lands at its angle θ from the axis.
#pragma once

#include "lenses/lens.h"

namespace jax_splat {

struct Fisheye : Lens<Fisheye> {
  static constexpr const char* kName = "fisheye";
  static constexpr bool kSeesBehind = true;

  // Straight behind, a point would land on a whole circle.
  SPLAT_INLINE static bool projects(const LensInputs<float>& in, float) {
    return max(fabsf(in.point.x), fabsf(in.point.y)) >= -1e-6f * in.point.z;
  }

  // On the unit sphere, so that no power of the distance overflows.
  template <class Real>
  SPLAT_INLINE static Linearized<Real> linearize(Vector3<Real> p) {
    const Real inverse_distance = rsqrt(dot(p, p));
    const auto [x, y, z] = inverse_distance * p;
    const Real s = x * x + y * y;
    // θ/r, and (1/r)·∂/∂r of that.
    Real stretch, slope;
    if (s < 0.02f && z > 0.0f) {
      // Near the axis the closed forms are 0/0.
      stretch = 1.0f + s * (1.0f / 6 + s * (3.0f / 40 + s * (5.0f / 112)));
      slope = -(2.0f / 3 + s * (1.0f / 5 + s * (3.0f / 28 + s * (5.0f / 72))));
    } else {
      const Real r = sqrt(s);
      stretch = atan2(r, z) / r;
      slope = (z - stretch) / s;
    }
    return {{stretch * x, stretch * y},
            {inverse_distance * Vector3<Real>{stretch + slope * x * x, slope * x * y, -x},
             inverse_distance * Vector3<Real>{slope * x * y, stretch + slope * y * y, -y}}};
  }
};

}  // namespace jax_splat
