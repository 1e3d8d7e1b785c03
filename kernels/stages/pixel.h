// Blending one splat into a pixel, and the derivative. `Real` is a float or a vector of them.
#pragma once

#include "stages/pass.h"

namespace jax_splat {

template <class P, class Real>
struct Pixel {
  Real transmittance;        // Starts at 0 for a pixel that is not drawn, and otherwise at 1.
  Real final_transmittance;  // Where the pixel stopped.
  Real sums[P::kChannels];

  SPLAT_INLINE void blend(Real raw_alpha, Offset<Real> at, const Values<P>& values,
                          BlendRules rules) {
    const Layer<Real> layer = P::Footprint::composite(transmittance, raw_alpha, rules);
    if constexpr (P::Footprint::kOccludes)
      final_transmittance = layer.is_live ? transmittance : final_transmittance;
    P::for_each_output([&](auto output, int value, int channel) SPLAT_LAMBDA {
      const Real weight = output.weight(layer, rules);
      SPLAT_UNROLL
      for (int c = 0; c < output.kChannels; ++c) {
        Real& sum = sums[channel + c];
        sum = layer.is_live ? fma(weight, output.at(c, values.at + value, at), sum) : sum;
      }
    });
  }
};

template <class P, class Real>
struct alignas(2 * sizeof(Real)) LayerGradient {
  Real log_alpha;  // ∂L/∂ln α
  Real weight;     // In a sloped pass, negated where this is the median splat.

  SPLAT_INLINE Layer<Real> layer() const {
    return {typename Layer<Real>::Mask{}, weight < 0, P::kIsSloped ? abs(weight) : weight};
  }
};

// Backward walks front to back as forward does, so it needs no record of where a pixel stopped.
template <class P, class Real>
struct PixelGradient {
  Real transmittance;
  Real behind;  // The part of the loss that comes from the splats and background still ahead.
  Real d_sums[P::kChannels];

  SPLAT_INLINE LayerGradient<P, Real> blend(Real raw_alpha, Offset<Real> at,
                                            const Values<P>& values, BlendRules rules) {
    const Layer<Real> layer = P::Footprint::composite(transmittance, raw_alpha, rules);
    Real weight = layer.is_live ? layer.weight : Real{};
    Real own{};
    P::for_each_output([&](auto output, int value, int channel) SPLAT_LAMBDA {
      SPLAT_UNROLL
      for (int c = 0; c < output.kChannels; ++c) {
        const Real given = output.at(c, values.at + value, at), d = d_sums[channel + c];
        if (output.follows_alpha(rules)) own = channel + c == 0 ? given * d : fma(given, d, own);
      }
    });
    behind = fma(-weight, own, behind);
    // The weight over the transmittance behind it is α/(1 − α).
    const Real log_alpha = weight * fma(-behind, reciprocal(transmittance), own);
    if constexpr (P::kIsSloped) weight = layer.is_median ? -weight : weight;
    auto has_gradient = layer.is_live;
    if (rules.may_clamp) has_gradient &= raw_alpha <= rules.max_alpha;
    return {has_gradient ? log_alpha : Real{}, weight};
  }
};

// The sums of `Moments` and of the extras, kept apart for each lane.
template <class P, class Real>
struct MomentSums {
  Real shape[kShapeMoments];
  Real values[P::kValues];
  // Only if the pass is probed. See `absolute_mean_gradient`. The third is signed, and for a
  // period.
  Real absolute[3];

  SPLAT_INLINE void add_values(const LayerGradient<P, Real>& d, Offset<Real> at,
                               const Real (&d_sums)[P::kChannels], BlendRules rules) {
    P::for_each_output([&](auto output, int value, int channel) SPLAT_LAMBDA {
      output.at_backward(d.layer(), at, rules, d_sums + channel, values + value);
    });
  }

  // Takes Σg, Σg·u and Σg·u² over pixels that share `v`, as those of a row do.
  SPLAT_INLINE void add_row(Real g, Real gu, Real guu, Real v) {
    const Real gv = g * v;
    shape[0] += g, shape[1] += gu, shape[2] += gv, shape[3] += guu;
    shape[4] = fma(gu, v, shape[4]), shape[5] = fma(gv, v, shape[5]);
  }

  // One pixel's part of the mean's gradient, as `gradient_from` has it for the sum over pixels.
  SPLAT_INLINE void add_absolute(const LayerGradient<P, Real>& d, Offset<Real> at, Whitening w,
                                 const Values<P>& own, const Real (&d_sums)[P::kChannels],
                                 BlendRules rules) {
    if constexpr (P::kIsProbed) {
      Real along_u = d.log_alpha * at.u, down = d.log_alpha * (w.yy * at.v);
      if constexpr (P::kIsSloped) {
        constexpr float kScale = -kExponentScale * kExponentScale;
        const Real d_depth = SlopedDepth::gradient(d.layer(), rules, d_sums[P::kDepth]);
        along_u = fma(d_depth, broadcast<Real>(kScale * own.at[P::kDepth + 1]), along_u);
        down = fma(d_depth, broadcast<Real>(kScale * own.at[P::kDepth + 2] * w.yy), down);
      }
      absolute[0] += abs(along_u);
      absolute[1] += abs(fma(broadcast<Real>(w.xy), along_u, down));
      if constexpr (P::kWraps) absolute[2] = fma(at.turns, along_u, absolute[2]);
    }
  }
};

// `MomentSums::absolute` leaves out the factors that all pixels share. `whitening` is a Splat's.
SPLAT_INLINE Vec2 absolute_mean_gradient(Vec2 sums, Whitening whitening) {
  return kPerSquare * Vec2{whitening.xx * sums.x, sums.y};
}

}  // namespace jax_splat
