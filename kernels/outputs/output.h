// What an output is: the values that a splat carries, and what they add to a pixel's channels.
//
// `Weighted` is the plain case, Σ weight·value. An output derives from it, and hides what differs.
//
// Colour and depth have their values in the record. Any other output is an extra. It has a `kName`
// for its picture and a `kSplatName` for its values in `Splats`, and gives those values itself:
//
//   template <class Real> static Vector3<Real> of(const Seen<Real>& seen);  // Or another struct.
//   static void of_backward(const Seen<float>& seen, Value d, SeenGradient& d_seen);
//
// Dual numbers give its tangent.
#pragma once

#include "footprints/footprint.h"
#include "math/camera.h"
#include "math/gaussian.h"

namespace jax_splat {

// One Gaussian before one camera.
template <class Real>
struct Seen {
  Vector3<Real> log_scales;
  Matrix3<Real> directions;  // Of its principal axes, as rows.
  Matrix3<Real> linear;      // From its frame to the camera's.
  Vector3<Real> point;       // The mean, in the camera's frame.
  Vector3<Real> ray;         // The direction in which the lens sees it, at any length.
};

// Added to.
struct SeenGradient {
  EllipsoidGradient& ellipsoid;
  Mat3 linear;
  Vec3 point, ray;
};

// `Value` is a struct of floats.
template <class ValueType>
struct Weighted {
  using Value = ValueType;
  static constexpr int kValues = sizeof(Value) / sizeof(float), kChannels = kValues;

  // What a splat with these values gives to one channel of a pixel, at full weight.
  template <class Real>
  SPLAT_INLINE static Real at(int channel, const float* values, const Offset<Real>&) {
    return broadcast<Real>(values[channel]);
  }

  template <class Real>
  SPLAT_INLINE static Real weight(const Layer<Real>& layer, BlendRules) {
    return layer.weight;
  }

  // Whether that weight is the layer's, and so passes a gradient on to α.
  SPLAT_INLINE static bool follows_alpha(BlendRules) { return true; }

  // Adds one pixel's part to the gradient of a splat's values.
  template <class Real>
  SPLAT_INLINE static void at_backward(const Layer<Real>& layer, const float* /*values*/,
                                       const Offset<Real>&, BlendRules, const Real* d_channels,
                                       Real* d_values) {
    SPLAT_UNROLL
    for (int c = 0; c < kChannels; ++c) d_values[c] = fma(layer.weight, d_channels[c], d_values[c]);
  }
};

}  // namespace jax_splat
