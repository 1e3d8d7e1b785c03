// The tangent of blending: the forward walk, with a tangent beside each of a pixel's sums.
#pragma once

#include "stages/tangents.h"

namespace jax_splat {

// A pass whose splats carry `kCount` tangents behind their own values.
template <class P, int kCount>
struct WithTangents : P {
  using Primal = P;

  static constexpr int kTangents = kCount;
  // The coefficients of d ln α, the tangents of the values, and how fast u falls for each turn.
  static constexpr int kPerTangent = kShapeMoments + P::kValues + P::kWraps;
  static constexpr int kValues = P::kValues + kCount * kPerTangent;
};

template <class P, class Real>
struct PixelTangents {
  struct Tangent {
    Real log_transmittance;
    Real sums[P::kChannels];
  };

  Real transmittance, final_transmittance;  // As a Pixel's.
  Tangent tangents[P::kTangents];

  SPLAT_INLINE void blend(Real raw_alpha, Offset<Real> at, const Values<P>& values,
                          BlendRules rules) {
    constexpr bool kOccludes = P::Footprint::kOccludes;
    const Layer<Real> layer = P::Footprint::composite(transmittance, raw_alpha, rules);
    if constexpr (kOccludes)
      final_transmittance = layer.is_live ? transmittance : final_transmittance;
    const auto is_drawn = layer.is_live & (layer.weight > 0);
    auto is_free = is_drawn;
    if constexpr (kOccludes) is_free &= raw_alpha <= rules.max_alpha;
    // Far outside a tiny splat, the squares of its offsets overflow.
    at.u = is_drawn ? at.u : Real{}, at.v = is_drawn ? at.v : Real{};
    const Real free = is_free ? broadcast<Real>(1) : Real{};
    const Real odds = is_free ? layer.weight * reciprocal(transmittance) : Real{};  // α/(1 − α)

    SPLAT_UNROLL
    for (int i = 0; i < P::kTangents; ++i) {
      const float* own = values.at + P::Primal::kValues + i * P::kPerTangent;
      const auto c = [&](int j) SPLAT_LAMBDA { return broadcast<Real>(own[j]); };
      Real log_alpha =
          fma(at.u, fma(at.u, c(3), fma(at.v, c(4), c(1))), fma(at.v, fma(at.v, c(5), c(2)), c(0)));
      const Real fall = P::kWraps ? at.turns * own[P::kPerTangent - 1] : Real{};
      if constexpr (P::kWraps) log_alpha = fma(at.u, kPerSquare * fall, log_alpha);
      Tangent& t = tangents[i];
      const Real log_weight = fma(free, log_alpha, t.log_transmittance);
      if constexpr (kOccludes) t.log_transmittance = fma(-odds, log_alpha, t.log_transmittance);

      P::for_each_output([&](auto output, int value, int channel) SPLAT_LAMBDA {
        const Real weight = is_drawn ? output.weight(layer, rules) : Real{};
        const Real following = output.follows_alpha(rules) ? weight : Real{};
        SPLAT_UNROLL
        for (int j = 0; j < output.kChannels; ++j) {
          Real change = output.at(j, own + kShapeMoments + value, at);
          if constexpr (P::kWraps && std::is_same_v<decltype(output), SlopedDepth>)
            change = fma(-fall, broadcast<Real>(values.at[value + 1]), change);
          Real& sum = t.sums[channel + j];
          sum = fma(following * output.at(j, values.at + value, at), log_weight,
                    fma(weight, change, sum));
        }
      });
    }
  }
};

// `picture` gets the tangents.
struct BlendTangentArguments : BlendArguments {
  TangentGroup group;
  SplatTangents tangents;
  Floats t_wide_colors, t_periods;

  // A walk takes up to `count` members of one item.
  SPLAT_INLINE uint32_t walks(uint32_t count) const {
    return group.items * divide_up(group.members, count);
  }
};

// One walk's splats with their tangents, and the places of its results.
template <class P>
class TangentReader {
  using Primal = typename P::Primal;

 public:
  SPLAT_INLINE TangentReader(const BlendTangentArguments& a, uint32_t walk)
      : a_(a),
        item_(walk % a.group.items),
        first_(walk / a.group.items * P::kTangents),
        count_(min<uint32_t>(a.group.members - first_, P::kTangents)),
        primal_(a, view()) {}

  SPLAT_INLINE uint32_t view(int tangent = 0) const {
    return a_.group.view(a_.job.batch, item_, first_ + tangent);
  }

  SPLAT_INLINE const Record& record(uint32_t index) const { return primal_.record(index); }

  SPLAT_INLINE Values<P> values(uint32_t index, const Record& record) const {
    Values<P> values;
    const Values<Primal> own = primal_.values(index, record);
    memcpy(values.at, own.at, sizeof(own));
    SPLAT_UNROLL
    for (int i = 0; i < P::kTangents; ++i) {
      // Past the last tangent, that one is read again.
      load(min(i, count_ - 1), index, record, values.at + Primal::kValues + i * P::kPerTangent);
    }
    return values;
  }

  SPLAT_INLINE void store_pixel(const Viewport& viewport, int column, int row,
                                const PixelTangents<P, float>& pixel) const {
    SPLAT_UNROLL
    for (int i = 0; i < P::kTangents; ++i) {
      const auto& tangent = pixel.tangents[i];
      Pixel<Primal, float> t{0, pixel.final_transmittance * tangent.log_transmittance};
      memcpy(t.sums, tangent.sums, sizeof(t.sums));
      if (i < count_) a_.store_pixel(view(i), viewport, column, row, t, 0);
    }
  }

 private:
  SPLAT_INLINE void load(int tangent, uint32_t index, const Record& record, float* to) const {
    const uint32_t slot = a_.group.slot(item_, first_ + tangent);
    const Moments moments = a_.tangents.moments[slot][index];
    constexpr int kInMoments =
        P::kIsWide ? kShapeMoments : min<int>(kShapeMoments + Primal::kValues, 12);
    memcpy(to, &moments, kInMoments * sizeof(float));
    if constexpr (P::kIsWide) {
      const Floats& colors = a_.t_wide_colors;
      load_channels<P::kColors>(colors.at(a_.job.batch, view(tangent)), colors.precision, index,
                                colors ? a_.channels(Colors<P::kColors>{}) : Channels{},
                                to + kShapeMoments);
    } else if constexpr (P::kHasExtras) {
      const auto extras = ExtraValues::load(a_.tangents.extras[slot], index, a_.job.extra_quads());
      SPLAT_UNROLL
      for (int i = kInMoments; i < kShapeMoments + Primal::kValues; ++i)
        to[i] = extras[i - kInMoments];
    }
    if constexpr (P::kWraps) {
      to[P::kPerTangent - 1] =
          record.splat.whitening.xx *
          jax_splat::load<float>(a_.t_periods, a_.job.batch, view(tangent), index);
    }
  }

  const BlendTangentArguments& a_;
  const uint32_t item_, first_;
  const int count_;
  const SplatReader<Primal> primal_;
};

}  // namespace jax_splat
