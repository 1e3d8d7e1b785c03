// The tangent of blending: the forward walk, with tangents in place of a pixel's sums.
#pragma once

#include "stages/tangents.h"

namespace jax_splat {

// A pass that finds `kCount` tangents at once.
template <class P, int kCount>
struct WithTangents : P {
  static constexpr int kTangents = kCount;
};

// One tangent of one splat: the coefficients of d ln α, the tangents of the values, and in a
// panorama how fast u falls for each turn. `at` begins as `Moments` do.
template <class P>
struct alignas(Moments) SplatTangent : OnlyIf<P::kIsTraced, TraceSums<float>> {
  static constexpr int kFall = kShapeMoments + P::kValues,
                       kInMoments = sizeof(Moments) / sizeof(float);
  static constexpr bool kIsInMoments = !(P::kIsWide || P::kHasExtras || P::kWraps);

  float at[kFall + P::kWraps > kInMoments ? kFall + P::kWraps : kInMoments];
};

template <class P, class Real>
struct PixelTangents {
  struct Tangent {
    Real log_transmittance;
    Real sums[P::kChannels];
  };

  Real transmittance, final_transmittance;  // As a Pixel's.
  Tangent tangents[P::kTangents];
  OnlyIf<P::kHasVariance, Real> pivot;  // Its mean depth.
  OnlyIf<P::kHasRays, Vector3<Real>> t_ray;

  // `splat` has one for each of the pixel's tangents.
  template <class At>
  SPLAT_INLINE void blend(Real raw_alpha, At at, const Values<P>& values,
                          const SplatTangent<P>* splat, BlendRules rules) {
    constexpr bool kOccludes = P::Footprint::kOccludes;
    const Layer<Real> layer = P::Footprint::composite(transmittance, raw_alpha, rules);
    Real free = broadcast<Real>(1), odds{};  // Both are 0 where α is clamped.
    if constexpr (kOccludes) {
      final_transmittance = layer.is_live ? transmittance : final_transmittance;
      odds =
          (layer.is_live ? layer.weight : Real{}) * reciprocal(final_transmittance);  // α/(1 − α)
      if (rules.may_clamp) free = raw_alpha <= rules.max_alpha ? free : Real{}, odds *= free;
    }
    // Nothing is drawn this far out, and for a tiny splat the squares could overflow.
    const Real far = broadcast<Real>(16);
    if constexpr (!P::kIsTraced) at.u = clamp(at.u, -far, far), at.v = clamp(at.v, -far, far);
    if constexpr (P::kHasVariance) at.pivot = pivot;

    SPLAT_UNROLL
    for (int i = 0; i < P::kTangents; ++i) {
      const SplatTangent<P> own = splat[i];
      const Change change = change_of(raw_alpha, at, values, own);
      const Real log_alpha = change.log_alpha;
      Tangent& t = tangents[i];
      const Real log_weight = kOccludes ? fma(free, log_alpha, t.log_transmittance) : log_alpha;
      if constexpr (kOccludes) t.log_transmittance = fma(-odds, log_alpha, t.log_transmittance);

      P::for_each_output([&](auto output, int value, int channel) SPLAT_LAMBDA {
        const Real weight = layer.is_live ? output.weight(layer, rules) : Real{};
        const Real following = output.follows_alpha(rules) ? weight : Real{};
        SPLAT_UNROLL
        for (int j = 0; j < output.kChannels; ++j) {
          Real given = output.at(j, own.at + kShapeMoments + value, at);
          if constexpr (std::is_same_v<decltype(output), typename P::Depth>)
            given =
                j == 0 ? change.depth : 2.0f * output.at(0, values.at + value, at) * change.depth;
          Real& sum = t.sums[channel + j];
          sum = fma(following * output.at(j, values.at + value, at), log_weight,
                    fma(weight, given, sum));
        }
      });
    }
  }

  struct Change {
    Real log_alpha, depth;  // The second only if the pass is sloped.
  };

  template <class At>
  SPLAT_INLINE Change change_of(Real raw_alpha, const At& at, const Values<P>& values,
                                const SplatTangent<P>& own) const {
    Change change{};
    if constexpr (P::kIsSloped) change.depth = at.depth(own.at + kShapeMoments + P::kDepth);
    if constexpr (P::kIsTraced) {
      const auto t = at.tangent(own.at, own, t_ray, P::depth_values(values));
      const auto is_drawn = raw_alpha >= kMinAlpha;
      return {is_drawn ? t.log_alpha : Real{}, is_drawn ? change.depth + t.depth : Real{}};
    }
    const auto c = [&](int j) SPLAT_LAMBDA { return broadcast<Real>(own.at[j]); };
    // The parts in v alone are the same for the pixels of a row.
    change.log_alpha =
        fma(at.u, fma(at.u, c(3), fma(at.v, c(4), c(1))), fma(at.v, fma(at.v, c(5), c(2)), c(0)));
    if constexpr (P::kWraps) {
      const Real fall = at.turns * c(own.kFall);
      change.log_alpha = fma(at.u, kPerSquare * fall, change.log_alpha);
      if constexpr (P::kIsSloped) change.depth -= fall * values.at[P::kDepth + 1];
    }
    return change;
  }
};

// `picture` gets the tangents.
struct BlendTangentArguments : BlendArguments {
  TangentGroup group;
  SplatTangents tangents;
  Floats t_wide_colors, t_periods;
  Batched<float> mean_depth;

  // A walk takes up to `count` members of one item.
  SPLAT_INLINE uint32_t walks(uint32_t count) const {
    return group.items * divide_up(group.members, count);
  }

  template <class P>
  SPLAT_INLINE PixelTangents<P, float> load_pixel(uint32_t view, const Viewport& viewport,
                                                  int column, int row) const {
    PixelTangents<P, float> pixel{viewport.draws(column, row) ? 1.0f : 0.0f, 1, {}};
    if constexpr (P::kHasVariance)
      pixel.pivot = at_pixel<float>(mean_depth, view, viewport, column, row);
    if constexpr (P::kHasRays)
      pixel.t_ray = at_pixel<Vec3>(job.d_rays, view, viewport, column, row);
    return pixel;
  }

  template <class P>
  SPLAT_INLINE void store_tangent(uint32_t view, const Viewport& viewport, int column, int row,
                                  const PixelTangents<P, float>& pixel, int tangent) const {
    const auto& own = pixel.tangents[tangent];
    Pixel<P, float> t{0, pixel.final_transmittance * own.log_transmittance, {}, pixel.pivot};
    memcpy(t.sums, own.sums, sizeof(t.sums));
    store_pixel<true>(view, viewport, column, row, t);
  }
};

// Where one walk's tangents lie, those of its splats and those of its pixels.
template <class P>
class WalkTangents {
 public:
  SPLAT_INLINE WalkTangents(const BlendTangentArguments& a, uint32_t walk)
      : a_(a),
        item_(walk % a.group.items),
        first_(walk / a.group.items * P::kTangents),
        count_(min<uint32_t>(a.group.members - first_, P::kTangents)) {}

  SPLAT_INLINE uint32_t view(int tangent = 0) const {
    return a_.group.view(a_.job.batch, item_, first_ + tangent);
  }

  // Past the walk's last tangent, it gives that one again.
  SPLAT_INLINE const Moments& moments(uint32_t index, int tangent = 0) const {
    return a_.tangents.moments[item_][a_.group.slot(index, first_ + min(tangent, count_ - 1))];
  }

  // Adds what the moments lack.
  SPLAT_INLINE void complete(uint32_t index, SplatTangent<P>& to) const {
    static_assert(SplatTangent<P>::kIsInMoments || P::kTangents == 1);
    const Batch& batch = a_.job.batch;
    if constexpr (P::kIsWide) {
      const Floats& colors = a_.t_wide_colors;
      load_channels<P::kColors>(colors.at(batch, view()), colors.precision, index,
                                colors ? a_.channels(Colors<P::kColors>{}) : Channels{},
                                to.at + kShapeMoments);
    } else if constexpr (P::kHasExtras) {
      const auto extras = load_quads<ExtraValues>(
          a_.tangents.extras[item_], a_.group.slot(index, first_), a_.job.extra_quads());
      SPLAT_UNROLL
      for (int i = to.kInMoments; i < to.kFall; ++i) to.at[i] = extras[i - to.kInMoments];
    }
    if constexpr (P::kIsTraced) {
      static_cast<TraceSums<float>&>(to) = a_.tangents.traces[item_][a_.group.slot(index, first_)];
      to.filter_turns = 2 * load<float>(a_.t_periods, batch, view(), index);
    } else if constexpr (P::kWraps) {
      to.at[to.kFall] = a_.binned.records.at(batch, view())[index].splat.whitening.xx *
                        load<float>(a_.t_periods, batch, view(), index);
    }
  }

  // Calls visit(tangent, its view) for each of the walk's.
  template <class Visit>
  SPLAT_INLINE void for_each_view(Visit visit) const {
    SPLAT_UNROLL
    for (int i = 0; i < P::kTangents; ++i) {
      if (i < count_) visit(i, view(i));
    }
  }

 private:
  const BlendTangentArguments& a_;
  const uint32_t item_, first_;
  const int count_;
};

}  // namespace jax_splat
