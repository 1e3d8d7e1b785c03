// What the blend stages are given, and how they read a splat and read and write a pixel.
#pragma once

#include "footprints/reach.h"
#include "stages/deterministic.h"
#include "stages/pixel.h"

namespace jax_splat {

// Calls `run` with the colours to take at a time, when `remaining` channels are left.
template <class Run>
void with_colors(bool is_wide, int remaining, Run run) {
  if (!is_wide) return run(Colors<3>{});
  remaining > kFewColors ? run(Colors<kManyColors>{}) : run(Colors<kFewColors>{});
}

// Blending is linear in the values, so channels can be drawn in separate walks over the lists, and
// their gradients add up. An array that is absent from a pass's picture belongs to another pass.
struct PassArguments {
  Job job;
  Binned binned;
  Floats wide_colors;
  int32_t first_channel;
  bool is_wide;

  SPLAT_INLINE BlendRules rules() const {
    const Options& o = job.options;
    return {o.max_alpha,    o.depth == Depth::kMedian,    o.is_sloped(), o.is_radial,
            o.has_variance, static_cast<bool>(job.d_rays)};
  }

  // Where a pass's share of an output lies in that output's picture.
  template <class Output>
  SPLAT_INLINE Channels channels(Output) const {
    return {0, Output::kChannels};
  }

  template <int kCount>
  SPLAT_INLINE Channels channels(Colors<kCount> colors) const {
    return colors.kIsWide ? Channels{first_channel, job.channels} : Channels{0, kCount};
  }

  SPLAT_INLINE Channels channels(DepthAndVariance) const {
    return {0, 1 + job.options.has_variance};
  }

  // Calls `run` with a value of this pass's type. These are all the passes that are compiled.
  template <class Run>
  void with_pass(Run run) const {
    Footprints::with(job.options.footprint, [&](auto footprint) {
      using F = decltype(footprint);
      const Options& options = job.options;
      const auto run_all = [&](auto depth) { run(pass_with<F, decltype(depth)>(Extras{})); };
      // Those that wrap make do with fewer passes. The depth of a centre is one with no slope.
      if constexpr (F::kWraps) {
        if (is_wide) return run(Pass<F, Colors<F::kIsTraced ? kTracedColors : kManyColors>>{});
        if (options.depth == Depth::kNone && !options.extras) return run(Pass<F, Colors<3>>{});
        if constexpr (!F::kIsTraced) {
          if (!options.extras && !options.has_variance)
            return run(Pass<F, Colors<3>, SlopedDepth>{});
        }
        run_all(DepthAndVariance{});
      } else {
        if constexpr (F::kOccludes) {
          if (!is_wide && options.has_variance) return run_all(DepthAndVariance{});
          if (!is_wide && options.extras) return run_all(SlopedDepth{});
          if (!is_wide && options.is_sloped()) return run(Pass<F, Colors<3>, SlopedDepth>{});
          if (!is_wide && options.depth == Depth::kCenter)
            return run(Pass<F, Colors<3>, CenterDepth>{});
        }
        with_colors(is_wide, job.channels - first_channel,
                    [&](auto colors) { run(Pass<F, decltype(colors)>{}); });
      }
    });
  }

  // The same for the common traced cases, and otherwise false. These passes give the same picture
  // faster, and only CUDA compiles them.
  template <class Run>
  bool with_quick_traced_pass(Run run) const {
    const Options& o = job.options;
    if (!o.is_traced() || o.wraps || job.d_rays || is_wide || o.depth != Depth::kNone || o.extras)
      return false;
    const auto run_with = [&](auto rays) {
      o.drawing == Drawing::kRay ? run(Pass<OnlyRay<decltype(rays)::value>, Colors<3>>{})
                                 : run(Pass<OnlySurfel<decltype(rays)::value>, Colors<3>>{});
    };
    o.has_rays ? run_with(std::true_type{}) : run_with(std::false_type{});
    return true;
  }

  // Negative for a pixel outside the window.
  SPLAT_INLINE int32_t pixel_index(const Viewport& viewport, int column, int row) const {
    const uint32_t x = column - viewport.window.left, y = row - viewport.window.top;
    const uint32_t width = job.window.width, height = job.window.height;
    return (x < width) & (y < height) ? static_cast<int32_t>(y * width + x) : -1;
  }

  // Zero for a pixel that is not drawn, or if the array is absent.
  template <class Value>
  SPLAT_INLINE Value at_pixel(const Batched<float>& array, uint32_t view, const Viewport& viewport,
                              int column, int row) const {
    if (!array || !viewport.draws(column, row)) return {};
    return reinterpret_cast<const Value*>(
        array.at(job.batch, view))[pixel_index(viewport, column, row)];
  }

  // As `Pass::at` takes it.
  SPLAT_INLINE Vec3 ray(uint32_t view, const Viewport& viewport, int column, int row) const {
    const auto from_anchor = [](int at) { return static_cast<float>(at & (kAnchorSide - 1)); };
    return job.rays ? at_pixel<Vec3>(job.rays, view, viewport, column, row)
                    : Vec3{from_anchor(column), from_anchor(row), 1};
  }

  // With only one quad to choose from, the compiler need not ask.
  template <class P>
  SPLAT_INLINE int extra_quads() const {
    return kExtraQuads == 1 && !P::kHasVariance ? 1 : job.extra_quads();
  }
};

// One view's splats, as a pass sees them.
template <class P>
class SplatReader {
 public:
  SPLAT_INLINE SplatReader(const PassArguments& a, uint32_t view)
      : a_(a),
        records_(a.binned.records.at(a.job.batch, view)),
        extras_(P::kHasExtras ? a.binned.extras.at(a.job.batch, view) : nullptr),
        traces_(P::kIsTraced ? a.binned.traces.at(a.job.batch, view) : nullptr),
        wide_colors_(P::kIsWide ? a.wide_colors.at(a.job.batch, view) : nullptr) {}

  SPLAT_INLINE const Record& record(uint32_t index) const { return records_[index]; }

  // All that `InTile::of` takes.
  SPLAT_INLINE decltype(auto) whole(uint32_t index) const {
    if constexpr (P::kIsTraced) {
      using F = typename P::Footprint;
      const Options& options = a_.job.options;
      const bool has_rays = P::kWraps ? options.has_rays : P::kHasRays;
      return TracedRecord{record(index), load_quads<Trace>(traces_, index, Trace::quads(has_rays)),
                          has_rays,
                          P::kWraps ? options.drawing == Drawing::kSurfel : F::kMayFilter};
    } else {
      return record(index);
    }
  }

  SPLAT_INLINE Values<P> values(uint32_t index, const Record& record) const {
    Values<P> values;
    if constexpr (P::kIsWide) {
      load_channels<P::kColors>(wide_colors_, a_.wide_colors.precision, index,
                                a_.channels(Colors<P::kColors>{}), values.at);
    } else {
      constexpr int kInRecord = min<int>(P::kValues, sizeof(RecordValues) / sizeof(float));
      memcpy(values.at, &record.values, kInRecord * sizeof(float));
      if constexpr (P::kHasExtras) {
        const auto extras = load_quads<ExtraValues>(extras_, index, a_.extra_quads<P>());
        SPLAT_UNROLL
        for (int i = kInRecord; i < P::kValues; ++i) values.at[i] = extras[i - kInRecord];
      }
    }
    return values;
  }

 private:
  const PassArguments& a_;
  const Record* records_;
  const Quad *extras_, *traces_;
  const char* wide_colors_;
};

struct BlendArguments : PassArguments {
  Batched<float> background;
  Picture picture;

  // For a tangent, the pivot is the mean depth.
  template <bool kIsTangent = false, class P>
  SPLAT_INLINE void store_pixel(uint32_t view, const Viewport& viewport, int column, int row,
                                Pixel<P, float> pixel) const {
    const int32_t index = pixel_index(viewport, column, row);
    if (index < 0) return;
    const float alpha = (kIsTangent ? 0.0f : 1.0f) - pixel.final_transmittance;
    if constexpr (P::kHasVariance) {
      float &depth = pixel.sums[P::kDepth], &squares = pixel.sums[P::kDepth + 1];
      if (!kIsTangent && job.options.has_variance) {
        const float shift = alpha > 0 ? depth / alpha : -pixel.pivot;
        squares = max(squares - shift * depth, 0.0f);
        if (picture.mean_depth) picture.mean_depth[view][index] = pixel.pivot + shift;
      }
      depth = fma(alpha, pixel.pivot, depth);
    }
    if (picture.image && background) {
      float behind[P::kColors];
      load_channels<P::kColors>(background.at(job.batch, view), 0, channels(Colors<P::kColors>{}),
                                behind);
      SPLAT_UNROLL
      for (int c = 0; c < P::kColors; ++c)
        pixel.sums[c] = fma(pixel.final_transmittance, behind[c], pixel.sums[c]);
    }
    if (picture.covered) picture.covered[view][index] = pixel.final_transmittance < 1;
    if (picture.alpha) picture.alpha[view][index] = alpha;
    P::for_each_output([&](auto output, int, int channel) SPLAT_LAMBDA {
      if (const Batched<float>& to = picture.of(output))
        store_channels<decltype(output)::kChannels>(to[view], index, channels(output),
                                                    pixel.sums + channel);
    });
  }
};

struct BlendBackwardArguments : PassArguments {
  Picture picture, d_picture;  // A cotangent that is absent is zero.
  Sums sums;                   // Cleared beforehand, and added to.
  bool is_probed;
  Accumulation accumulation;
  IntegerSums integer_sums;

  // A footprint that hides nothing needs no walk for its derivative.
  template <class Run>
  void with_backward_pass(Run run) const {
    with_pass([&](auto pass) {
      using P = decltype(pass);
      if constexpr (P::Footprint::kOccludes) {
        if constexpr (!P::kIsWide && !P::kIsProbed) {
          if (is_probed) return run(Probed<P>{});
        }
        run(pass);
      }
    });
  }

  template <class P>
  SPLAT_INLINE PixelGradient<P, float> load_pixel(uint32_t view, const Viewport& viewport,
                                                  int column, int row) const {
    PixelGradient<P, float> pixel{};
    if (!viewport.draws(column, row)) return pixel;
    const int32_t index = pixel_index(viewport, column, row);
    const Batch& batch = job.batch;

    const float alpha = picture.alpha ? picture.alpha.at(batch, view)[index] : 1;
    const bool is_covered = !picture.covered || picture.covered.at(batch, view)[index];
    const float d_alpha = d_picture.alpha ? d_picture.alpha.at(batch, view)[index] : 0;
    float drawn[P::kChannels] = {};
    bool follows_alpha[P::kChannels];
    P::for_each_output([&](auto output, int, int channel) SPLAT_LAMBDA {
      constexpr int kCount = decltype(output)::kChannels;
      SPLAT_UNROLL
      for (int c = 0; c < kCount; ++c) follows_alpha[channel + c] = output.follows_alpha(rules());
      if (!d_picture.of(output)) return;
      load_channels<kCount>(picture.of(output).at(batch, view), index, channels(output),
                            drawn + channel);
      load_channels<kCount>(d_picture.of(output).at(batch, view), index, channels(output),
                            pixel.d_sums + channel);
    });
    // An empty pixel depends on no splat, and many losses send it an infinite cotangent.
    if (alpha == 0 || !is_covered) return {};
    pixel.transmittance = 1;
    pixel.behind = (alpha - 1) * d_alpha;
    if constexpr (P::kHasVariance) {
      // About the pivot, the background counts too, at a depth of 0.
      pixel.pivot = at_pixel<float>(picture.mean_depth, view, viewport, column, row);
      drawn[P::kDepth] -= pixel.pivot;
    }
    SPLAT_UNROLL
    for (int c = 0; c < P::kChannels; ++c) {
      if (follows_alpha[c]) pixel.behind += drawn[c] * pixel.d_sums[c];
    }
    return pixel;
  }

  // A pixel has one writer in each pass, so the sum is the same on every run.
  template <class P>
  SPLAT_INLINE void store_pixel(uint32_t view, const Viewport& viewport, int column, int row,
                                const PixelGradient<P, float>& pixel) const {
    if constexpr (P::kMayFollowRays) {
      if (!job.d_rays || accumulation == Accumulation::kBounds || !viewport.draws(column, row))
        return;
      Vec3& sum = reinterpret_cast<Vec3*>(job.d_rays[view])[pixel_index(viewport, column, row)];
      sum = sum + pixel.d_ray;
    }
  }
};

}  // namespace jax_splat
