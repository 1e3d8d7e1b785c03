// A camera's pose, intrinsics and shutter. Each struct also holds its own gradient.
#pragma once

#include "math/affine.h"

namespace jax_splat {

constexpr int kMostDistortions = 8;

template <class Real>
struct Intrinsics {
  Vector2<Real> focal, center;
  Real distortion[kMostDistortions];  // In OpenCV's order, and zero after the last that is given.
};

template <class Real>
struct Camera {
  Affine<Real> pose;  // From the world to the camera.
  Intrinsics<Real> intrinsics;
  Twist<Real> shutter;
};

struct ImageSize {
  int32_t width, height;
};

}  // namespace jax_splat
