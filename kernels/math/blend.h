// Blending one splat into a pixel, and the derivative. `Real` is a float or a vector of them.
#pragma once

#include "math/splat.h"

namespace jax_splat {

constexpr float kMinTransmittance = 1e-4f;

// What one walk over the lists blends. A splat's values are its colours and then the first
// `kExtras` of: depth, slope (2), normal (3). A pixel's channels are the colours, depth and normal.
template <int kColorCount, int kExtras>
struct Pass {
  static constexpr int kColors = kColorCount;
  static constexpr bool kHasDepth = kExtras >= 1, kIsSloped = kExtras >= 3,
                        kHasNormal = kExtras == 6;
  static constexpr int kValues = kColors + kExtras;
  static constexpr int kChannels = kColors + kHasDepth + 3 * kHasNormal;
  static constexpr int kDepth = kColors;  // As a value and as a channel.

  // Three colours come from the record. Any other number comes straight from the scene.
  static constexpr bool kIsWide = kColors != 3;
  static constexpr bool kIsProbed = false;

  SPLAT_INLINE static constexpr int value_of(int channel) {
    return channel > kDepth ? channel + 2 : channel;
  }
  SPLAT_INLINE static constexpr bool is_sloped(int channel) {
    return kIsSloped && channel == kDepth;
  }
};

// A backward pass that also sums the size of each pixel's part of the mean's gradient.
template <class P>
struct Probed : P {
  static constexpr bool kIsProbed = true;
};

struct BlendRules {
  float max_alpha;
  bool is_median;
};

// A splat relative to an anchor. Pixel coordinates count from the anchor's first pixel.
struct TileSplat {
  Whitening whitening;
  float u, v;  // At that first pixel.
  float log2_opacity;
};

SPLAT_INLINE TileSplat relative_to(const Splat& splat, int left, int top) {
  const Whitening& w = splat.whitening;
  const float dx = (left + 0.5f) - splat.mean.x, dy = (top + 0.5f) - splat.mean.y;
  return {w, fused(w.xx, dx, w.xy * dy), w.yy * dy, splat.log2_opacity};
}

// The float in every lane. Subtracting zero is exact, so it compiles to a broadcast.
template <class Real>
SPLAT_INLINE Real all(float value) {
  return value - Real{};
}

template <class Real>
struct Offset {
  Real u, v;
};

template <class Real>
SPLAT_INLINE Offset<Real> offset_at(const TileSplat& splat, Real column, Real row) {
  const Whitening& w = splat.whitening;
  return {fused(all<Real>(w.xx), column, fused(all<Real>(w.xy), row, all<Real>(splat.u))),
          fused(all<Real>(w.yy), row, all<Real>(splat.v))};
}

template <class Real>
SPLAT_INLINE Real log2_alpha(const TileSplat& splat, Offset<Real> at) {
  return fused(-at.u, at.u, fused(-at.v, at.v, all<Real>(splat.log2_opacity)));
}

template <class P>
struct Values {
  float at[P::kValues];

  template <class Real>
  SPLAT_INLINE Real in_channel(int channel, Offset<Real> offset) const {
    const Real value = all<Real>(at[P::value_of(channel)]);
    if constexpr (P::kIsSloped) {
      if (channel == P::kDepth) {
        return fused(all<Real>(at[channel + 1]), offset.u,
                     fused(all<Real>(at[channel + 2]), offset.v, value));
      }
    }
    return value;
  }
};

template <class Real>
struct Layer {
  using Mask = decltype(Real{} > Real{});

  Mask is_live;    // The pixel has not stopped.
  Mask is_median;  // This splat takes the transmittance to a half or below.
  Real weight;     // Zero where the splat is skipped.
};

// `light` is the transmittance as if blending never stopped. It only falls, so a pixel has stopped
// for good once it is at kMinTransmittance or below, and needs no flag.
template <class Real>
SPLAT_INLINE Layer<Real> pass_through(Real& light, Real raw_alpha, float max_alpha) {
  const Real capped = lesser(raw_alpha, all<Real>(max_alpha));
  const Real alpha = capped >= kMinAlpha ? capped : Real{};
  const Real before = light;
  light = fused(-alpha, before, before);
  using Mask = typename Layer<Real>::Mask;
  return {light > kMinTransmittance, static_cast<Mask>((before > 0.5f) & (light <= 0.5f)),
          alpha * before};
}

template <class P, class Real>
struct Pixel {
  Real light;  // Starts at 0 for a pixel that is not drawn, and otherwise at 1.
  Real transmittance;
  Real sums[P::kChannels];

  SPLAT_INLINE void blend(Real raw_alpha, Offset<Real> at, const Values<P>& values,
                          BlendRules rules) {
    const Layer<Real> layer = pass_through(light, raw_alpha, rules.max_alpha);
    transmittance = layer.is_live ? light : transmittance;
    SPLAT_UNROLL
    for (int c = 0; c < P::kChannels; ++c) {
      Real weight = layer.weight;
      if (P::is_sloped(c) && rules.is_median) weight = layer.is_median ? all<Real>(1) : Real{};
      sums[c] = layer.is_live ? fused(weight, values.in_channel(c, at), sums[c]) : sums[c];
    }
  }
};

template <class Real>
struct alignas(2 * sizeof(Real)) LayerGradient {
  Real log_alpha;  // ∂L/∂ln α
  Real weight;     // In a sloped pass, negated where this is the median splat.
};

// Backward walks front to back as forward does, so it needs no record of where a pixel stopped.
template <class P, class Real>
struct PixelGradient {
  Real light;
  Real behind;  // The part of the loss that comes from the splats and background still ahead.
  Real d_sums[P::kChannels];

  // The median depth does not change with any α.
  SPLAT_INLINE static bool is_weighted(int channel, BlendRules rules) {
    return !(P::is_sloped(channel) && rules.is_median);
  }

  SPLAT_INLINE LayerGradient<Real> blend(Real raw_alpha, Offset<Real> at, const Values<P>& values,
                                         BlendRules rules) {
    const Layer<Real> layer = pass_through(light, raw_alpha, rules.max_alpha);
    Real weight = layer.is_live ? layer.weight : Real{};
    Real own = values.in_channel(0, at) * d_sums[0];
    SPLAT_UNROLL
    for (int c = 1; c < P::kChannels; ++c) {
      if (is_weighted(c, rules)) own = fused(values.in_channel(c, at), d_sums[c], own);
    }
    behind = fused(-weight, own, behind);
    // weight/light is α/(1 − α).
    const Real log_alpha = weight * fused(-behind, reciprocal(light), own);
    if constexpr (P::kIsSloped) weight = layer.is_median ? -weight : weight;
    return {layer.is_live & (raw_alpha <= rules.max_alpha) ? log_alpha : Real{}, weight};
  }
};

// The sums of `Moments`, kept apart for each lane.
template <class P, class Real>
struct MomentSums {
  Real shape[kShapeMoments];
  Real values[P::kValues];
  Real absolute[2];  // Only if the pass is probed. See `absolute_mean_gradient`.

  SPLAT_INLINE void add_values(Real signed_weight, Offset<Real> at,
                               const Real (&d_sums)[P::kChannels], BlendRules rules) {
    const Real weight = P::kIsSloped ? greater(signed_weight, -signed_weight) : signed_weight;
    SPLAT_UNROLL
    for (int c = 0; c < P::kChannels; ++c) {
      if (!P::is_sloped(c))
        values[P::value_of(c)] = fused(weight, d_sums[c], values[P::value_of(c)]);
    }
    if constexpr (P::kIsSloped) {
      const Real d = depth_gradient(signed_weight, d_sums[P::kDepth], rules);
      Real* depth = values + P::kDepth;
      depth[0] += d, depth[1] = fused(d, at.u, depth[1]), depth[2] = fused(d, at.v, depth[2]);
    }
  }

  // Takes Σg, Σg·u and Σg·u² over pixels that share `v`, as those of a row do.
  SPLAT_INLINE void add_row(Real g, Real gu, Real guu, Real v) {
    const Real gv = g * v;
    shape[0] += g, shape[1] += gu, shape[2] += gv, shape[3] += guu;
    shape[4] = fused(gu, v, shape[4]), shape[5] = fused(gv, v, shape[5]);
  }

  // One pixel's part of the mean's gradient, as `gradient_from` has it for the sum over pixels.
  SPLAT_INLINE void add_absolute(const LayerGradient<Real>& d, Offset<Real> at, Whitening w,
                                 const Values<P>& own, const Real (&d_sums)[P::kChannels],
                                 BlendRules rules) {
    if constexpr (P::kIsProbed) {
      Real along_u = d.log_alpha * at.u, down = d.log_alpha * (w.yy * at.v);
      if constexpr (P::kIsSloped) {
        constexpr float kScale = -kExponentScale * kExponentScale;
        const Real d_depth = depth_gradient(d.weight, d_sums[P::kDepth], rules);
        along_u = fused(d_depth, all<Real>(kScale * own.at[P::kDepth + 1]), along_u);
        down = fused(d_depth, all<Real>(kScale * own.at[P::kDepth + 2] * w.yy), down);
      }
      absolute[0] += magnitude(along_u);
      absolute[1] += magnitude(fused(all<Real>(w.xy), along_u, down));
    }
  }

 private:
  // Of a splat's depth at one pixel, in a sloped pass.
  SPLAT_INLINE static Real depth_gradient(Real signed_weight, Real d_depth, BlendRules rules) {
    const Real weight = greater(signed_weight, -signed_weight);
    return rules.is_median ? (signed_weight < 0 ? d_depth : Real{}) : weight * d_depth;
  }
};

// `MomentSums::absolute` leaves out the factors that all pixels share. `whitening` is a Splat's.
SPLAT_INLINE Vec2 absolute_mean_gradient(Vec2 sums, Whitening whitening) {
  return (1 / (kExponentScale * kExponentScale)) * Vec2{whitening.xx * sums.x, sums.y};
}

}  // namespace jax_splat
