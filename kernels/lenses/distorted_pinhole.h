// The pinhole with OpenCV's rational and tangential distortion: k1 k2 p1 p2 k3 k4 k5 k6.
#pragma once

#include "lenses/distortion.h"
#include "lenses/pinhole.h"

namespace jax_splat {

class DistortedPinhole : public Lens<DistortedPinhole> {
 public:
  static constexpr const char* kName = "distorted pinhole";

  SPLAT_INLINE static bool projects(const LensInputs<float>& in, float fold) {
    const Vec2 at = (1.0f / in.point.z) * Vec2{in.point.x, in.point.y};
    return distort(at, in.intrinsics.distortion).is_unfolded(at, fold);
  }

  template <class Real>
  SPLAT_INLINE static Linearized<Real> unit_image(const LensInputs<Real>& in, ImageSize size) {
    const auto& [focal, center, k] = in.intrinsics;
    const Real inverse_z = 1.0f / in.point.z;
    Vector2<Real> at = inverse_z * Vector2<Real>{in.point.x, in.point.y};
    Distorted<Real> distorted = distort(at, k);
    const Vector2<Real> place = distorted.place;

    // As for the plain pinhole, the Jacobian is taken no further out than the margin.
    bool is_outside = false;
    const auto pull_in = [&](Real& own, Real placed, Real f, Real c, int32_t side) SPLAT_LAMBDA {
      const Real offset = f * placed, clamped = Pinhole::clamp_to_margin(offset, c, side);
      if (clamped < offset || clamped > offset)
        own = clamped / (f * distorted.stretch), is_outside = true;
    };
    pull_in(at.x, place.x, focal.x, center.x, size.width);
    pull_in(at.y, place.y, focal.y, center.y, size.height);
    if (is_outside) distorted = distort(at, k);
    return {place, distorted.times({{inverse_z, 0.0f, -at.x * inverse_z},
                                    {0.0f, inverse_z, -at.y * inverse_z}})};
  }

 private:
  template <class Real>
  SPLAT_INLINE static Distorted<Real> distort(Vector2<Real> at, const Real* k) {
    const auto [x, y] = at;
    const Real s = dot(at, at), p1 = k[2], p2 = k[3];
    const auto [place, jacobian, stretch] = Distorted<Real>::radial(
        at, polynomial(s, k[0], k[1], k[4]) / polynomial(s, k[5], k[6], k[7]));
    // The tangential part is lean·at + s·(p2, p1).
    const Real lean = 2.0f * (p1 * y + p2 * x);
    return {place + lean * at + s * Vector2<Real>{p2, p1},
            {jacobian.xx + lean + 4.0f * p2 * x, jacobian.xy + 2.0f * (p1 * x + p2 * y),
             jacobian.yy + lean + 4.0f * p1 * y},
            stretch};
  }
};

}  // namespace jax_splat
