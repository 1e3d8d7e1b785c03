// SSIM's Gaussian window, run over planes whose rows hold interleaved channels.
#pragma once

#include "math/portable.h"

namespace jax_splat {

// As in jax_splat/_ffi/blur.py.
constexpr int kTaps = 11, kMaxBlurChannels = 512;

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
struct BlurArguments {
  const float* input;
  float* output;
  int64_t planes;
  int32_t rows, columns;  // Of the input. A column is one number.
  int32_t channels, margin;

  SPLAT_INLINE int32_t growth() const { return 2 * margin - (kTaps - 1); }
  SPLAT_INLINE int32_t output_rows() const { return rows + growth(); }
  SPLAT_INLINE int32_t output_columns() const { return columns + growth() * channels; }

  // Null for a row of the margin. `row` counts from the margin's top.
  SPLAT_INLINE const float* input_row(int64_t plane, int32_t row) const {
    row -= margin;
    return row >= 0 && row < rows ? input + (plane * rows + row) * columns : nullptr;
  }

  SPLAT_INLINE float* output_row(int64_t plane, int32_t row) const {
    return output + (plane * output_rows() + row) * output_columns();
  }
};

}  // namespace jax_splat
