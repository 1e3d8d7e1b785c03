// Structural similarity (Wang et al. 2004), and its gradient. Each is one pass of the window.
#pragma once

#include "training/window.h"

namespace jax_splat {

// The planes of each picture: the image, the photo and, with a mask, 1 where it hides a pixel.
template <bool kIsMasked>
struct PicturePairs {
  const float* planes;
  int64_t size;

  struct Pixel {
    float x, y;
    bool is_hidden;
  };

  SPLAT_INLINE Pixel at(int64_t picture, int64_t place) const {
    const float* own = planes + picture * (2 + kIsMasked) * size + place;
    const float x = own[0], y = own[size];
    const bool is_hidden = kIsMasked && own[2 * size] != 0;
    return {is_hidden ? 0 : x, is_hidden ? 0 : y, is_hidden};
  }
};

// Gives 1 − SSIM for each window, and its derivatives by the means of x, x² and x·y.
template <bool kIsMasked>
struct SsimForward {
  static constexpr int kMaps = 4;
  // A hidden pixel's square, which makes the mean negative in every window that touches it.
  static constexpr float kHidden = -1e30f;
  // In place of such a window's dissimilarity, which is otherwise between 0 and 2.
  static constexpr float kUncounted = -INFINITY;

  PicturePairs<kIsMasked> pairs;
  float *dissimilarities, *slopes;
  int64_t windows;

  SPLAT_INLINE Numbers<kMaps> load(int64_t picture, int64_t place) const {
    const auto [x, y, is_hidden] = pairs.at(picture, place);
    const float squares = x * x + y * y;
    return {x, y, is_hidden ? kHidden : squares, x * y};
  }

  SPLAT_INLINE void store(int64_t picture, int64_t place, Numbers<kMaps> means) const {
    constexpr float kLuminanceFloor = 0.01f * 0.01f, kContrastFloor = 0.03f * 0.03f;
    const auto [x, y, squares, product] = means.at;
    const float luminance = 2 * x * y + kLuminanceFloor;
    const float contrast = 2 * (product - x * y) + kContrastFloor;
    const float per_level = 1 / (x * x + y * y + kLuminanceFloor);
    const float per_variance = 1 / (squares - (x * x + y * y) + kContrastFloor);
    const float per_both = per_level * per_variance, similarity = luminance * contrast * per_both;
    const bool is_counted = !(kIsMasked && squares < 0);
    const float dissimilarity = 1 - similarity, twice = is_counted ? 2 : 0;
    dissimilarities[picture * windows + place] = is_counted ? dissimilarity : kUncounted;
    float* own = slopes + 3 * picture * windows + place;
    own[0] = twice *
             (x * similarity * (per_level - per_variance) + y * (luminance - contrast) * per_both);
    own[windows] = twice * similarity * per_variance;
    own[2 * windows] = -twice * luminance * per_both;
  }
};

// Gives the gradient of the sum of those dissimilarities by the image.
template <bool kIsMasked>
struct SsimBackward {
  static constexpr int kMaps = 3;

  SsimForward<kIsMasked> forward;
  float* gradient;

  SPLAT_INLINE Numbers<kMaps> load(int64_t picture, int64_t place) const {
    const float* own = forward.slopes + 3 * picture * forward.windows + place;
    return {own[0], own[forward.windows], own[2 * forward.windows]};
  }

  SPLAT_INLINE void store(int64_t picture, int64_t place, Numbers<kMaps> sums) const {
    const auto pixel = forward.pairs.at(picture, place);
    gradient[picture * forward.pairs.size + place] =
        sums.at[0] + pixel.x * sums.at[1] + pixel.y * sums.at[2];
  }
};

// The window alone, from which the exports of release 0.1.0 build their SSIM.
struct Blur {
  static constexpr int kMaps = 1;

  const float* input;
  float* output;
  Windows windows;

  SPLAT_INLINE Numbers<kMaps> load(int64_t picture, int64_t place) const {
    return {input[picture * windows.input_size() + place]};
  }
  SPLAT_INLINE void store(int64_t picture, int64_t place, Numbers<kMaps> means) const {
    output[picture * windows.output_size() + place] = means.at[0];
  }
};

}  // namespace jax_splat
