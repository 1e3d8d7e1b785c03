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
    return {job.options.max_alpha, job.options.depth == Depth::kMedian};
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

  // Calls `run` with a value of this pass's type. These are all the passes that are compiled.
  template <class Run>
  void with_pass(Run run) const {
    Footprints::with(job.options.footprint, [&](auto footprint) {
      using F = decltype(footprint);
      if constexpr (F::kOccludes) {
        const Options& options = job.options;
        if (!is_wide && options.extras) return run(pass_with<F>(Extras{}));
        // A panorama makes do with fewer passes: the depth of a centre is one with no slope.
        if (!is_wide && (options.is_sloped() || (F::kWraps && options.depth == Depth::kCenter)))
          return run(Pass<F, Colors<3>, SlopedDepth>{});
        if constexpr (F::kWraps) {
          return is_wide ? run(Pass<F, Colors<kManyColors>>{}) : run(Pass<F, Colors<3>>{});
        } else if (!is_wide && options.depth == Depth::kCenter) {
          return run(Pass<F, Colors<3>, CenterDepth>{});
        }
      }
      if constexpr (!F::kWraps) {
        with_colors(is_wide, job.channels - first_channel,
                    [&](auto colors) { run(Pass<F, decltype(colors)>{}); });
      }
    });
  }

  // Negative for a pixel outside the window.
  SPLAT_INLINE int32_t pixel_index(const Viewport& viewport, int column, int row) const {
    const uint32_t x = column - viewport.window.left, y = row - viewport.window.top;
    const uint32_t width = job.window.width, height = job.window.height;
    return (x < width) & (y < height) ? static_cast<int32_t>(y * width + x) : -1;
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
        wide_colors_(P::kIsWide ? a.wide_colors.at(a.job.batch, view) : nullptr) {}

  SPLAT_INLINE const Record& record(uint32_t index) const { return records_[index]; }

  SPLAT_INLINE Values<P> values(uint32_t index, const Record& record) const {
    Values<P> values;
    if constexpr (P::kIsWide) {
      load_channels<P::kColors>(wide_colors_, a_.wide_colors.precision, index,
                                a_.channels(Colors<P::kColors>{}), values.at);
    } else {
      constexpr int kInRecord = min<int>(P::kValues, sizeof(RecordValues) / sizeof(float));
      memcpy(values.at, &record.values, kInRecord * sizeof(float));
      if constexpr (P::kHasExtras) {
        // With only one quad to choose from, the compiler need not ask.
        const auto extras =
            ExtraValues::load(extras_, index, kExtraQuads == 1 ? 1 : a_.job.extra_quads());
        SPLAT_UNROLL
        for (int i = kInRecord; i < P::kValues; ++i) values.at[i] = extras[i - kInRecord];
      }
    }
    return values;
  }

 private:
  const PassArguments& a_;
  const Record* records_;
  const Quad* extras_;
  const char* wide_colors_;
};

struct BlendArguments : PassArguments {
  Batched<float> background;
  Picture picture;

  // `full` is the alpha of an opaque pixel, or for a tangent that of its tangent.
  template <class P>
  SPLAT_INLINE void store_pixel(uint32_t view, const Viewport& viewport, int column, int row,
                                Pixel<P, float> pixel, float full = 1) const {
    const int32_t index = pixel_index(viewport, column, row);
    if (index < 0) return;
    if (picture.image && background) {
      float behind[P::kColors];
      load_channels<P::kColors>(background.at(job.batch, view), 0, channels(Colors<P::kColors>{}),
                                behind);
      SPLAT_UNROLL
      for (int c = 0; c < P::kColors; ++c)
        pixel.sums[c] = fma(pixel.final_transmittance, behind[c], pixel.sums[c]);
    }
    if (picture.covered) picture.covered[view][index] = pixel.final_transmittance < 1;
    if (picture.alpha) picture.alpha[view][index] = full - pixel.final_transmittance;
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
    SPLAT_UNROLL
    for (int c = 0; c < P::kChannels; ++c) {
      if (follows_alpha[c]) pixel.behind += drawn[c] * pixel.d_sums[c];
    }
    return pixel;
  }
};

}  // namespace jax_splat
