// Depth, as a sum that Python normalises.
#pragma once

#include "outputs/output.h"

namespace jax_splat {

// Exported functions hold these numbers, so new ones go at the end.
enum class Depth : int32_t { kNone, kCenter, kSurface, kMedian };
constexpr const char* kDepthNames[] = {nullptr, "center", "surface", "median"};

struct CenterDepth : Weighted<float> {};

// The surface or the median. Its values are the depth at the mean, and its slope along u and v.
struct SlopedDepth : Weighted<Vec3> {
  static constexpr int kChannels = 1;

  template <class Real>
  SPLAT_INLINE static Real at(int, const float* values, Offset<Real> offset) {
    return fma(broadcast<Real>(values[1]), offset.u,
               fma(broadcast<Real>(values[2]), offset.v, broadcast<Real>(values[0])));
  }

  template <class Real>
  SPLAT_INLINE static Real weight(const Layer<Real>& layer, BlendRules rules) {
    return rules.is_median ? (layer.is_median ? broadcast<Real>(1) : Real{}) : layer.weight;
  }

  SPLAT_INLINE static bool follows_alpha(BlendRules rules) { return !rules.is_median; }

  // The gradient of a splat's depth at one pixel.
  template <class Real>
  SPLAT_INLINE static Real gradient(const Layer<Real>& layer, BlendRules rules, Real d_channel) {
    return rules.is_median ? (layer.is_median ? d_channel : Real{}) : layer.weight * d_channel;
  }

  template <class Real>
  SPLAT_INLINE static void at_backward(const Layer<Real>& layer, Offset<Real> offset,
                                       BlendRules rules, const Real* d_channels, Real* d_values) {
    const Real d = gradient(layer, rules, d_channels[0]);
    d_values[0] += d;
    d_values[1] = fma(d, offset.u, d_values[1]), d_values[2] = fma(d, offset.v, d_values[2]);
  }
};

}  // namespace jax_splat
