// What a lens is: where a point in the camera's frame lands in the image.
//
// A lens derives from `Lens<itself>`, and has a `kName` and one formula over a number type:
//
//   template <class Real> static Vector2<Real> project(Vector3<Real> point);
//
// That is the place before focal length and centre. Dual numbers give all its derivatives. A lens
// may hide any member below with a closed form, where that is faster or more accurate.
#pragma once

#include "math/camera.h"
#include "math/dual.h"

namespace jax_splat {

// Where a point lands, and how that moves with it. Also holds their gradient.
template <class Real>
struct Linearized {
  Vector2<Real> pixel;
  Matrix23<Real> jacobian;
};

using LensImage = Linearized<float>;

template <class Model>
struct Lens {
  // Whether all rays leave the camera's centre. Otherwise they run along z.
  static constexpr bool kIsCentral = true;

  template <class Real>
  SPLAT_INLINE static Linearized<Real> linearize(Vector3<Real> p) {
    const auto x = Model::project(moving_along(0, p)), y = Model::project(moving_along(1, p)),
               z = Model::project(moving_along(2, p));
    return {{x.x.value, x.y.value},
            {{x.x.tangent, y.x.tangent, z.x.tangent}, {x.y.tangent, y.y.tangent, z.y.tangent}}};
  }

  // In pixels.
  SPLAT_INLINE static LensImage image(const Camera& camera, ImageSize, Vec3 p) {
    const LensImage unit = scaled(camera.focal, Model::linearize(p));
    return {unit.pixel + camera.center, unit.jacobian};
  }

  // Adds to the gradient of the camera, and returns that of `p`.
  SPLAT_INLINE static Vec3 image_backward(const Camera& camera, ImageSize, Vec3 p,
                                          const LensImage& d, Camera& d_camera) {
    d_camera.focal = d_camera.focal + row_products(Model::linearize(p), d);
    d_camera.center = d_camera.center + d.pixel;
    const auto along = [&](int axis) SPLAT_LAMBDA {
      const auto rows = row_products(Model::linearize(moving_along(axis, p)), d);
      return camera.focal.x * rows.x.tangent + camera.focal.y * rows.y.tangent;
    };
    return {along(0), along(1), along(2)};
  }

 private:
  SPLAT_INLINE static LensImage scaled(Vec2 f, const LensImage& unit) {
    return {{f.x * unit.pixel.x, f.y * unit.pixel.y},
            {f.x * unit.jacobian.x, f.y * unit.jacobian.y}};
  }

  // The inner product with a gradient, for each axis of the image.
  template <class Real>
  SPLAT_INLINE static Vector2<Real> row_products(const Linearized<Real>& a, const LensImage& d) {
    const auto product = [](Real pixel, Vector3<Real> row, float d_pixel, Vec3 d_row) SPLAT_LAMBDA {
      return d_pixel * pixel + dot(Vector3<Real>{d_row.x, d_row.y, d_row.z}, row);
    };
    return {product(a.pixel.x, a.jacobian.x, d.pixel.x, d.jacobian.x),
            product(a.pixel.y, a.jacobian.y, d.pixel.y, d.jacobian.y)};
  }
};

}  // namespace jax_splat
