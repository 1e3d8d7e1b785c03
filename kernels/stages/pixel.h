// Blending one splat into a pixel, and the derivative. `Real` is a float or a vector of them.
#pragma once

#include "stages/pass.h"

namespace jax_splat {

template <class P, class Real>
struct Pixel {
  Real transmittance;        // Starts at 0 for a pixel that is not drawn, and otherwise at 1.
  Real final_transmittance;  // Where the pixel stopped.
  Real sums[P::kChannels];
  OnlyIf<P::kHasVariance, Real> pivot;  // The depth of its first splat.

  template <class At>
  SPLAT_INLINE void blend(Real raw_alpha, At at, const Values<P>& values, BlendRules rules) {
    if constexpr (P::kHasVariance) {
      if (rules.has_variance)
        pivot = final_transmittance == 1 ? at.depth(P::depth_values(values)) : pivot;
      at.pivot = pivot;
    }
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

// Of a splat's depth at one pixel.
template <class P, class Real, class At>
SPLAT_INLINE Real depth_gradient(const LayerGradient<P, Real>& d, const At& at,
                                 const Values<P>& values, const Real* d_sums, BlendRules rules) {
  if constexpr (!P::kIsSloped) return Real{};
  return P::Depth::gradient(d.layer(), values.at + P::kDepth, at, rules, d_sums + P::kDepth);
}

template <class P, class Real, class At>
SPLAT_INLINE auto hit_gradient(const LayerGradient<P, Real>& d, const At& at,
                               const Values<P>& values, const Real* d_sums, BlendRules rules) {
  return at.backward(d.log_alpha, depth_gradient(d, at, values, d_sums, rules),
                     P::depth_values(values));
}

// Backward walks front to back as forward does, so it needs no record of where a pixel stopped.
template <class P, class Real>
struct PixelGradient {
  Real transmittance;
  Real behind;  // The part of the loss that comes from the splats and background still ahead.
  Real d_sums[P::kChannels];
  OnlyIf<P::kHasVariance, Real> pivot;  // Its mean depth.
  OnlyIf<P::kMayFollowRays, Vector3<Real>> d_ray;

  // It gives `at` its pivot.
  template <class At>
  SPLAT_INLINE LayerGradient<P, Real> blend(Real raw_alpha, At& at, const Values<P>& values,
                                            BlendRules rules) {
    if constexpr (P::kHasVariance) at.pivot = pivot;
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
    const LayerGradient<P, Real> d{has_gradient ? log_alpha : Real{}, weight};
    if constexpr (P::kMayFollowRays) {
      if (rules.follows_rays)
        d_ray = d_ray + at.ray_gradient(hit_gradient(d, at, values, d_sums, rules));
    }
    return d;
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
  OnlyIf<P::kIsTraced, TraceSums<Real>> trace;

  // One pixel's part, but for what is summed by rows: `shape` and `trace`, unless there are rays.
  template <class At>
  SPLAT_INLINE void add(const LayerGradient<P, Real>& d, const At& at, Whitening whitening,
                        const Values<P>& own, const Real* d_sums, BlendRules rules) {
    P::for_each_output([&](auto output, int value, int channel) SPLAT_LAMBDA {
      output.at_backward(d.layer(), own.at + value, at, rules, d_sums + channel, values + value);
    });
    if constexpr (P::kHasRays) {
      const auto d_hit = hit_gradient(d, at, own, d_sums, rules);
      at.add_moments(d.log_alpha, d_hit, shape, trace);
      const Vector2<Real> d_mean = at.mean_gradient(d_hit);
      absolute[0] += abs(d_mean.x), absolute[1] += abs(d_mean.y);
    } else if constexpr (P::kIsProbed) {
      add_absolute(d, at, whitening, own, depth_gradient(d, at, own, d_sums, rules));
    }
  }

  // Takes Σg, Σg·u and Σg·u² over pixels that share `v`, as those of a row do.
  SPLAT_INLINE void add_row(Real g, Real gu, Real guu, Real v) {
    const Real gv = g * v;
    shape[0] += g, shape[1] += gu, shape[2] += gv, shape[3] += guu;
    shape[4] = fma(gu, v, shape[4]), shape[5] = fma(gv, v, shape[5]);
  }

  // One pixel's part of the mean's gradient, as `gradient_from` has it for the sum over pixels.
  SPLAT_INLINE void add_absolute(const LayerGradient<P, Real>& d, const Offset<Real>& at,
                                 Whitening w, const Values<P>& own, Real d_depth) {
    Real along_u = d.log_alpha * at.u, down = d.log_alpha * (w.yy * at.v);
    if constexpr (P::kIsSloped) {
      constexpr float kScale = -kExponentScale * kExponentScale;
      along_u = fma(d_depth, broadcast<Real>(kScale * own.at[P::kDepth + 1]), along_u);
      down = fma(d_depth, broadcast<Real>(kScale * own.at[P::kDepth + 2] * w.yy), down);
    }
    absolute[0] += abs(along_u);
    absolute[1] += abs(fma(broadcast<Real>(w.xy), along_u, down));
    if constexpr (P::kWraps) absolute[2] = fma(at.turns, along_u, absolute[2]);
  }
};

// `add_absolute` leaves out the factors that all pixels share. `whitening` is a Splat's.
SPLAT_INLINE Vec2 absolute_mean_gradient(Vec2 sums, Whitening whitening) {
  return kPerSquare * Vec2{whitening.xx * sums.x, sums.y};
}

}  // namespace jax_splat
