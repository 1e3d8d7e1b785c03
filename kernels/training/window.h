// SSIM's Gaussian window, slid over pictures whose rows hold interleaved channels.
#pragma once

#include "math/vector.h"

namespace jax_splat {

struct Device;

// As in jax_splat/_ffi/ssim.py.
constexpr int kTaps = 11, kMaxWindowChannels = 512;

// Σ weight·value_at(tap), for a standard deviation of 1.5 taps.
template <class ValueAt>
SPLAT_INLINE float under_window(ValueAt value_at) {
  constexpr float kWeights[] = {0.00102838008f, 0.00759875814f, 0.0360007721f,
                                0.109360690f,   0.213005538f,   0.266011725f};
  float sum = kWeights[kTaps / 2] * value_at(kTaps / 2);
  SPLAT_UNROLL
  for (int tap = 0; tap < kTaps / 2; ++tap) {
    sum = fma(kWeights[tap], value_at(tap) + value_at(kTaps - 1 - tap), sum);
  }
  return sum;
}

// The input counts as surrounded by `margin` pixels of zeros. With none, the output has the windows
// that fit inside. With kTaps − 1 it is the transpose of that, since the window is symmetric.
struct Windows {
  int64_t pictures;
  int32_t rows, columns;  // Of the input. A column is one number.
  int32_t channels, margin;

  SPLAT_INLINE int32_t growth() const { return 2 * margin - (kTaps - 1); }
  SPLAT_INLINE int32_t output_rows() const { return rows + growth(); }
  SPLAT_INLINE int32_t output_columns() const { return columns + growth() * channels; }
  SPLAT_INLINE int64_t input_size() const { return int64_t{rows} * columns; }
  SPLAT_INLINE int64_t output_size() const { return int64_t{output_rows()} * output_columns(); }
  SPLAT_INLINE Windows transposed() const {
    return {pictures, output_rows(), output_columns(), channels, kTaps - 1 - margin};
  }
};

// `work.load(picture, place)` gives `Work::kMaps` numbers at a place of the input, and
// `work.store(picture, place, means)` gets their means under each window. For the work in ssim.h.
template <class Work>
void slide_window(Device& device, const Windows& windows, const Work& work);

}  // namespace jax_splat
