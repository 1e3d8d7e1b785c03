// The fisheye with OpenCV's polynomial in the angle from the axis: k1 k2 k3 k4.
#pragma once

#include "lenses/distortion.h"
#include "lenses/fisheye.h"

namespace jax_splat {

class DistortedFisheye : public Lens<DistortedFisheye> {
 public:
  static constexpr const char* kName = "distorted fisheye";
  static constexpr bool kSeesBehind = true;

  SPLAT_INLINE static bool projects(const LensInputs<float>& in, float fold) {
    const Vec2 at = Fisheye::linearize(in.point).pixel;
    return Fisheye::projects(in, fold) &&
           distort(at, in.intrinsics.distortion).is_unfolded(at, fold);
  }

  template <class Real>
  SPLAT_INLINE static Linearized<Real> unit_image(const LensInputs<Real>& in, ImageSize) {
    const Linearized<Real> ideal = Fisheye::linearize(in.point);
    const Distorted<Real> distorted = distort(ideal.pixel, in.intrinsics.distortion);
    return {distorted.place, distorted.times(ideal.jacobian)};
  }

 private:
  template <class Real>
  SPLAT_INLINE static Distorted<Real> distort(Vector2<Real> at, const Real* k) {
    return Distorted<Real>::radial(at, polynomial(dot(at, at), k[0], k[1], k[2], k[3]));
  }
};

}  // namespace jax_splat
