// What the blend stages are given, and how they read a splat and read and write a pixel.
#pragma once

#include "common/repeatable.h"
#include "math/blend.h"
#include "math/reach.h"

namespace jax_splat {

// Every pass that is compiled. Normals always bring the depth's slots along, used or not.
using ColorPass = Pass<3, 0>;
using CenterPass = Pass<3, 1>;
using SlopedPass = Pass<3, 3>;
using NormalPass = Pass<3, 6>;
using FewChannelsPass = Pass<4, 0>;
using ManyChannelsPass = Pass<16, 0>;

// Blending is linear in the values, so channels can be drawn in separate walks over the lists, and
// their gradients add up. An array that is absent from a pass's picture belongs to another pass.
struct PassArguments {
  Job job;
  Drawing drawing;
  Floats wide_colors;
  int32_t first_channel;
  bool is_wide;

  SPLAT_INLINE BlendRules rules() const {
    return {job.options.max_alpha, job.options.depth == Depth::kMedian};
  }

  template <class P>
  SPLAT_INLINE Channels channels() const {
    return P::kIsWide ? Channels{first_channel, job.channels} : Channels{0, 3};
  }

  // Calls `run` with a value of this pass's type.
  template <class Run>
  void with_pass(Run run) const {
    if (is_wide) {
      return job.channels - first_channel > FewChannelsPass::kColors ? run(ManyChannelsPass{})
                                                                     : run(FewChannelsPass{});
    }
    if (job.options.normal) return run(NormalPass{});
    if (job.options.is_sloped()) return run(SlopedPass{});
    return job.options.depth == Depth::kCenter ? run(CenterPass{}) : run(ColorPass{});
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
        records_(a.drawing.records.at(a.job.batch, view)),
        normals_(P::kHasNormal ? a.drawing.normals.at(a.job.batch, view) : nullptr),
        wide_colors_(P::kIsWide ? a.wide_colors.at(a.job.batch, view) : nullptr) {}

  SPLAT_INLINE const Record& record(uint32_t index) const { return records_[index]; }

  SPLAT_INLINE Values<P> values(uint32_t index, const Record& record) const {
    Values<P> values;
    if constexpr (P::kIsWide) {
      load_channels<P::kColors>(wide_colors_, a_.wide_colors.precision, index, a_.channels<P>(),
                                values.at);
    } else {
      struct {
        Paint paint;
        Vec3 normal;
      } all{record.paint, P::kHasNormal ? Normal{normals_[index]}.direction : Vec3{}};
      memcpy(values.at, &all, sizeof(values));
    }
    return values;
  }

 private:
  const PassArguments& a_;
  const Record* records_;
  const Normal* normals_;
  const char* wide_colors_;
};

struct BlendArguments : PassArguments {
  Batched<float> background;
  Picture picture;

  template <class P>
  SPLAT_INLINE void store_pixel(uint32_t view, const Viewport& viewport, int column, int row,
                                Pixel<P, float> pixel) const {
    const int32_t index = pixel_index(viewport, column, row);
    if (index < 0) return;
    if (picture.image) {
      if (background) {
        float behind[P::kColors];
        load_channels<P::kColors>(background.at(job.batch, view), 0, channels<P>(), behind);
        SPLAT_UNROLL
        for (int c = 0; c < P::kColors; ++c)
          pixel.sums[c] = fused(pixel.transmittance, behind[c], pixel.sums[c]);
      }
      store_channels<P::kColors>(picture.image[view], index, channels<P>(), pixel.sums);
    }
    if (picture.alpha) picture.alpha[view][index] = 1 - pixel.transmittance;
    if constexpr (P::kHasDepth) {
      if (picture.depth) picture.depth[view][index] = pixel.sums[P::kDepth];
    }
    if constexpr (P::kHasNormal) {
      store_channels<3>(picture.normal[view], index, {0, 3}, pixel.sums + P::kDepth + 1);
    }
  }
};

struct BlendBackwardArguments : PassArguments {
  Picture picture, d_picture;  // A cotangent that is absent is zero.
  Sums sums;                   // Cleared beforehand, and added to.
  bool is_probed;
  Adding adding;
  IntegerSums integer_sums;

  template <class Run>
  void with_backward_pass(Run run) const {
    with_pass([&](auto pass) {
      if constexpr (!decltype(pass)::kIsWide) {
        if (is_probed) return run(Probed<decltype(pass)>{});
      }
      run(pass);
    });
  }

  template <class P>
  SPLAT_INLINE PixelGradient<P, float> load_pixel(uint32_t view, const Viewport& viewport,
                                                  int column, int row) const {
    PixelGradient<P, float> pixel{};
    if (!viewport.draws(column, row)) return pixel;
    const int32_t index = pixel_index(viewport, column, row);
    const Batch& batch = job.batch;

    const float alpha = picture.alpha.at(batch, view)[index];
    const float d_alpha = d_picture.alpha ? d_picture.alpha.at(batch, view)[index] : 0;
    float outputs[P::kChannels] = {};
    const auto load_both = [&](auto member, auto count, Channels from, float* output,
                               float* d) SPLAT_LAMBDA {
      if (!(d_picture.*member)) return;
      load_channels<decltype(count)::value>((picture.*member).at(batch, view), index, from, output);
      load_channels<decltype(count)::value>((d_picture.*member).at(batch, view), index, from, d);
    };

    load_both(&Picture::image, std::integral_constant<int, P::kColors>{}, channels<P>(), outputs,
              pixel.d_sums);

    if constexpr (P::kHasDepth) {
      load_both(&Picture::depth, std::integral_constant<int, 1>{}, {0, 1}, outputs + P::kDepth,
                pixel.d_sums + P::kDepth);
    }
    if constexpr (P::kHasNormal) {
      load_both(&Picture::normal, std::integral_constant<int, 3>{}, {0, 3}, outputs + P::kDepth + 1,
                pixel.d_sums + P::kDepth + 1);
    }
    // An empty pixel depends on no splat, and many losses send it an infinite cotangent.
    if (alpha == 0) return {};
    pixel.light = 1;
    pixel.behind = (alpha - 1) * d_alpha;
    SPLAT_UNROLL
    for (int c = 0; c < P::kChannels; ++c) {
      if (pixel.is_weighted(c, rules())) pixel.behind += outputs[c] * pixel.d_sums[c];
    }
    return pixel;
  }
};

// Where one view's sums go. A splat's sums are handled as quads, in the order of `Moments`, and
// then its normal or its wide colours, and then a probe's sums if `Moments` has no room for them.
template <class P>
class SumWriter {
 public:
  static constexpr int kFirstValue = P::kIsWide ? 8 : kShapeMoments;
  static constexpr int kValuesEnd = kFirstValue + P::kValues;
  static constexpr int kFirstAbsolute =
      P::kIsSloped ? 4 * divide_up(kValuesEnd, 4) : kFirstValue + P::kDepth + 1;
  static constexpr int kNumbers = P::kIsProbed ? kFirstAbsolute + 2 : kValuesEnd;
  static constexpr int kQuads = divide_up(kNumbers, 4);

  SPLAT_INLINE SumWriter(const BlendBackwardArguments& a, uint32_t view)
      : moments_(a.sums.moments[view]) {
    if constexpr (P::kHasNormal) others_ = reinterpret_cast<Quad*>(a.sums.normals[view]);
    if constexpr (kHasAbsoluteQuad) absolutes_ = a.sums.absolutes[view];
    if (P::kIsWide && a.sums.colors) {
      others_per_row_ = divide_up(a.job.channels, 4);
      others_ = a.sums.colors.at(a.job.batch, view) + a.first_channel / 4;
      wanted_others_ = others_per_row_ - a.first_channel / 4;
    }
  }

  template <class Real>
  SPLAT_INLINE static Real number(const MomentSums<P, Real>& sums, int i) {
    if (i < kShapeMoments) return sums.shape[i];
    if (P::kIsProbed && i >= kFirstAbsolute && i < kNumbers)
      return sums.absolute[i - kFirstAbsolute];
    return i >= kFirstValue && i < kValuesEnd ? sums.values[i - kFirstValue] : Real{};
  }

  // Null if that quad is not wanted.
  SPLAT_INLINE Quad* quad(uint32_t index, int i) const {
    constexpr int kInMoments = P::kIsWide ? 2 : 3;
    if (i < kInMoments) return reinterpret_cast<Quad*>(moments_ + index) + i;
    if (kHasAbsoluteQuad && i == kQuads - 1) return absolutes_ + index;
    if (i - kInMoments >= wanted_others_) return nullptr;
    return others_ + int64_t{index} * others_per_row_ + (i - kInMoments);
  }

 private:
  static constexpr bool kHasAbsoluteQuad = P::kIsProbed && P::kIsSloped;

  Moments* moments_;
  Quad *others_ = nullptr, *absolutes_ = nullptr;
  int32_t others_per_row_ = 1, wanted_others_ = P::kHasNormal;
};

}  // namespace jax_splat
