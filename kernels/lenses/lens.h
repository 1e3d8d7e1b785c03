// What a lens is: where a point in the camera's frame lands in the image.
//
// A lens derives from `Lens<itself>`, and has a `kName` and one formula over a number type:
//
//   template <class Real> static Vector2<Real> project(Vector3<Real> point);
//
// That is the place before focal length and centre. Dual numbers give all its derivatives. A lens
// may hide any member below with a closed form, where that is faster or more accurate. One with
// distortion hides `unit_image`.
#pragma once

#include "math/camera.h"

namespace jax_splat {

// Where a point lands, and how that moves with it. Also holds their gradient.
template <class Real>
struct Linearized {
  Vector2<Real> pixel;
  Matrix23<Real> jacobian;
};

using LensImage = Linearized<float>;

// All that a lens's formulas depend on.
template <class Real>
struct LensInputs {
  Vector3<Real> point;
  Intrinsics<Real> intrinsics;
};

// A count of the numbers that come first in `LensInputs`, and so of those whose gradient is wanted.
constexpr int kPointNumbers = 3, kUndistortedNumbers = kPointNumbers + 4;

template <class Model>
struct Lens {
  // Whether all rays leave the camera's centre. Otherwise they run along z.
  static constexpr bool kIsCentral = true;
  // Whether it has a place for points with z ≤ 0.
  static constexpr bool kSeesBehind = false;

  // False where the point has no place. `fold` is the squared radius at which a distortion has
  // begun to fold back.
  SPLAT_INLINE static bool projects(const LensInputs<float>&, float /*fold*/) { return true; }

  // The sine of the angle from a unit direction to the nearest at which the map is not smooth.
  SPLAT_INLINE static float clearance(Vec3 d) {
    return !Model::kSeesBehind ? d.z : d.z > 0 ? 1 : sqrtf(d.x * d.x + d.y * d.y);
  }

  template <class Real>
  SPLAT_INLINE static Linearized<Real> linearize(Vector3<Real> p) {
    const auto x = Model::project(moving_along(0, p)), y = Model::project(moving_along(1, p)),
               z = Model::project(moving_along(2, p));
    return {{x.x.value, x.y.value},
            {{x.x.tangent, y.x.tangent, z.x.tangent}, {x.y.tangent, y.y.tangent, z.y.tangent}}};
  }

  template <class Real>
  SPLAT_INLINE static Linearized<Real> unit_image(const LensInputs<Real>& in, ImageSize) {
    return Model::linearize(in.point);
  }

  // In pixels.
  template <class Real>
  SPLAT_INLINE static Linearized<Real> image(const LensInputs<Real>& in, ImageSize size) {
    const auto [unit, jacobian] = Model::unit_image(in, size);
    const Vector2<Real> f = in.intrinsics.focal;
    return {Vector2<Real>{f.x * unit.x, f.y * unit.y} + in.intrinsics.center,
            {f.x * jacobian.x, f.y * jacobian.y}};
  }

  // The gradient of at least the first `wanted` numbers.
  SPLAT_INLINE static LensInputs<float> image_backward(const LensInputs<float>& in, ImageSize size,
                                                       const LensImage& d, int wanted) {
    return gradient(in, wanted, [&](const auto& moving) SPLAT_LAMBDA {
      const LensImage t = tangent_of(Model::image(moving, size));
      return dot(t.pixel, d.pixel) + dot(t.jacobian.x, d.jacobian.x) +
             dot(t.jacobian.y, d.jacobian.y);
    });
  }
};

}  // namespace jax_splat
