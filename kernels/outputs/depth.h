// Depth, as a sum that Python normalises.
#pragma once

#include "outputs/output.h"

namespace jax_splat {

// Exported functions hold these numbers, so new ones go at the end.
enum class Depth : int32_t { kNone, kCenter, kSurface, kMedian };
constexpr const char* kDepthNames[] = {nullptr, "center", "surface", "median"};

struct CenterDepth : Weighted<float> {};

// The surface or the median. Its values are the depth at the mean, and its slope along u and v.
// A second channel is for the variance. Both are then summed about the pixel's pivot, a depth that
// is near their mean, since Σw·z² − (Σw·z)² would cancel.
template <int kCount>
struct SlopedDepthWith : Weighted<Vec3> {
  static constexpr int kChannels = kCount;

  template <class At>
  SPLAT_INLINE static auto at(int channel, const float* values, const At& at) {
    using Real = decltype(at.u);
    if constexpr (kCount == 1) return at.depth(values);
    const Real own = at.depth(values) - at.pivot;
    // Far outside a splat, where the weight is zero, the square could overflow.
    return channel == 0 ? own : min(own * own, broadcast<Real>(1e30f));
  }

  template <class Real>
  SPLAT_INLINE static Real weight(const Layer<Real>& layer, BlendRules rules) {
    return rules.is_median ? (layer.is_median ? broadcast<Real>(1) : Real{}) : layer.weight;
  }

  SPLAT_INLINE static bool follows_alpha(BlendRules rules) { return !rules.is_median; }

  // The gradient of a splat's depth at one pixel.
  template <class Real, class At>
  SPLAT_INLINE static Real gradient(const Layer<Real>& layer, const float* values, const At& offset,
                                    BlendRules rules, const Real* d_channels) {
    Real d = d_channels[0];
    if constexpr (kCount == 2) d = fma(2.0f * at(0, values, offset), d_channels[1], d);
    return rules.is_median ? (layer.is_median ? d : Real{}) : layer.weight * d;
  }

  template <class Real, class At>
  SPLAT_INLINE static void at_backward(const Layer<Real>& layer, const float* values, const At& at,
                                       BlendRules rules, const Real* d_channels, Real* d_values) {
    at.depth_backward(gradient(layer, values, at, rules, d_channels), d_values);
  }
};

using SlopedDepth = SlopedDepthWith<1>;
using DepthAndVariance = SlopedDepthWith<2>;

}  // namespace jax_splat
