// SSIM's blur. A task owns a few rows. It sums down into a line that stays in the L1 cache, and
// then along that line, in loops that the compiler vectorises.
#include "cpu/device.h"

namespace jax_splat {
namespace {

constexpr int kTaskRows = 16, kChunk = 2048, kLine = kChunk + (kTaps - 1) * kMaxBlurChannels;

void blur_chunk(const BlurArguments& a, int64_t plane, int32_t row, int32_t first, int32_t count) {
  static const float kZeros[kLine] = {};
  const int32_t channels = a.channels, length = count + (kTaps - 1) * channels;
  // The line starts at this column of the input, and is inside it from `begin` to `end`.
  const int32_t start = first - a.margin * channels;
  const int32_t begin = max(-start, 0), end = min(a.columns - start, length);

  const float* sources[kTaps];
  for (int tap = 0; tap < kTaps; ++tap) {
    const float* source = a.input_row(plane, row + tap);
    sources[tap] = source ? source + (start + begin) : kZeros;
  }
  float line[kLine];
  memset(line, 0, length * sizeof(float));
  for (int32_t i = 0; i < end - begin; ++i) {
    line[begin + i] = under_window([&](int tap) SPLAT_LAMBDA { return sources[tap][i]; });
  }
  float* output = a.output_row(plane, row) + first;
  for (int32_t i = 0; i < count; ++i) {
    output[i] = under_window([&](int tap) SPLAT_LAMBDA { return line[i + tap * channels]; });
  }
}

}  // namespace

void blur(Device& device, const BlurArguments& a) {
  parallel_for_rows(device, a.planes, a.output_rows(), kTaskRows,
                    [&](int64_t plane, int32_t begin, int32_t end) {
                      for (int32_t first = 0; first < a.output_columns(); first += kChunk) {
                        const int32_t count = min(kChunk, a.output_columns() - first);
                        for (int32_t row = begin; row < end; ++row)
                          blur_chunk(a, plane, row, first, count);
                      }
                    });
}

}  // namespace jax_splat
