// What a footprint is: how a splat covers pixels. See projected.h, wrapped.h, traced.h and
// additive.h.
//
// Every footprint keeps its splats in a `Record`, whose `Splat` is an ellipse that bounds it.
// Binning and sorting read nothing else. For blending, a footprint is a type with these members:
//
//   kOccludes     Whether its splats hide those behind them.
//   kWraps        Whether they may repeat across the picture.
//   kIsTraced     Whether they depend on a pixel's ray. If so, its `at` gives a pixel's place in a
//                 splat, and `InTile` has no rows.
//   kHasRays      Whether it reads those rays from an array.
//   InTile        One splat as one tile sees it, all floats or bits, with these members:
//     of(record, corner of the tile, period)
//     row_at(row)               Its `Row`. Rows and columns count from the anchor.
//     u_at(Row, column), v_at(row)    A pixel's place in the splat.
//     turns_at(column)          Which of the splat's copies that is.
//     clipped(alpha, bit)       Zero if the pixel with that bit of the tile is not covered.
//     hide(), is_hidden()       For a slot that must draw nothing.
//   composite(transmittance, alpha, rules)        Takes the splat's share of a pixel, as a `Layer`.
//
// `Real` is a float, or on the CPU a vector of them.
#pragma once

#include "math/cells.h"
#include "math/whitening.h"

namespace jax_splat {

constexpr float kMinAlpha = 1.0f / 255.0f;
constexpr float kLog2MinAlpha = -7.994353436858858f;
constexpr float kMinTransmittance = 1e-4f;

// sqrt(log2(e)/2). With the whitening scaled by this, α = 2^(log2_opacity − u² − v²).
constexpr float kExponentScale = 0.8493218002880191f;
// They take u and v, and their products, back to whitened offsets.
constexpr float kPerOffset = 1 / kExponentScale, kPerSquare = kPerOffset * kPerOffset;

// Where a splat lies and how strong it is.
struct Splat {
  Vec2 mean;
  Whitening whitening;  // Times kExponentScale; takes a pixel's offset to (u, v).
  float log2_opacity;
};

// What a splat gives to the pixels that it covers. Also holds the gradient of that.
struct RecordValues {
  Vec3 color;
  float depth;
  Vec2 slope;  // The depth at a pixel is depth + slope·(u, v).
};

// Never spans more than two 32-byte memory sectors.
struct alignas(16) Record {
  Splat splat;
  RecordValues values;
};

// The u² + v² at which α falls to kMinAlpha.
SPLAT_INLINE float reach_squared(float log2_opacity) { return log2_opacity - kLog2MinAlpha; }

// Of the ellipse on which it does, in pixels.
SPLAT_INLINE float larger_half_extent(const Splat& splat) {
  const Whitening back = inverse(splat.whitening);
  const float squared = max(back.xx * back.xx + back.xy * back.xy, back.yy * back.yy);
  return sqrtf(max(reach_squared(splat.log2_opacity), 0.0f) * squared);
}

// Orders as the depths do, negative ones included, with −0 equal to 0.
SPLAT_INLINE uint32_t depth_key(float depth) {
  const uint32_t bits = depth == 0 ? 0 : bit_cast<uint32_t>(depth);
  return bits >> 31 ? ~bits : bits | 0x80000000u;
}

template <class Real>
struct Offset {
  Real u, v, turns;
  Real pivot;  // The pixel's, about which the variance of depth is summed.

  // `values` are the depth at the mean, and its slope along u and v.
  SPLAT_INLINE Real depth(const float* values) const {
    return fma(broadcast<Real>(values[1]), u,
               fma(broadcast<Real>(values[2]), v, broadcast<Real>(values[0])));
  }

  SPLAT_INLINE void depth_backward(Real d, Real* d_values) const {
    d_values[0] += d;
    d_values[1] = fma(d, u, d_values[1]), d_values[2] = fma(d, v, d_values[2]);
  }
};

// What the pixels of one row share of a splat.
template <class Real>
struct alignas(2 * sizeof(Real)) Row {
  Real u;          // Less the part that depends on the column.
  Real log2_peak;  // Of α, where u is 0.

  SPLAT_INLINE Real log2_alpha(Real own_u) const { return fma(-own_u, own_u, log2_peak); }
};

// For an `InTile` that does not repeat.
struct Once {
  template <class Real>
  SPLAT_INLINE static Real turns_at(Real) {
    return Real{};
  }
};

// A splat at one pixel.
template <class Real>
struct Sample : Offset<Real> {
  Real log2_alpha;
};

template <class InTile, class Real>
SPLAT_INLINE Sample<Real> sample(const InTile& splat, Real column, Real row,
                                 const Row<Real>& shared) {
  const Real u = splat.u_at(shared, column);
  return {{u, splat.v_at(row), splat.turns_at(column), Real{}}, shared.log2_alpha(u)};
}

template <class InTile, class Real>
SPLAT_INLINE Sample<Real> sample(const InTile& splat, Real column, Real row) {
  return sample(splat, column, row, splat.row_at(row));
}

struct BlendRules {
  float max_alpha;
  bool is_median, is_sloped, is_radial, has_variance;
  bool follows_rays;  // They have a gradient or a tangent.
  // False for splats that are known not to reach `max_alpha`, nor if traced the camera's plane.
  bool may_clamp = true;
};

// One splat's share of one pixel.
template <class Real>
struct Layer {
  using Mask = decltype(Real{} > Real{});

  Mask is_live;    // It is added to the pixel.
  Mask is_median;  // It takes the transmittance to a half or below.
  Real weight;     // Zero where the splat is skipped.
};

// Alpha compositing, front to back. `transmittance` is as if blending never stopped. It only falls,
// so a pixel has stopped for good once it is at kMinTransmittance or below, and needs no flag.
struct Occluding {
  static constexpr bool kOccludes = true, kWraps = false, kIsTraced = false, kHasRays = false;

  template <class Real>
  SPLAT_INLINE static Layer<Real> composite(Real& transmittance, Real raw_alpha, BlendRules rules) {
    const Real capped =
        rules.may_clamp ? min(raw_alpha, broadcast<Real>(rules.max_alpha)) : raw_alpha;
    const Real alpha = capped >= kMinAlpha ? capped : Real{};
    const Real before = transmittance;
    transmittance = fma(-alpha, before, before);
    using Mask = typename Layer<Real>::Mask;
    return {transmittance > kMinTransmittance,
            static_cast<Mask>((before > 0.5f) & (transmittance <= 0.5f)), alpha * before};
  }
};

}  // namespace jax_splat
