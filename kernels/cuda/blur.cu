// SSIM's blur. A lane owns one column of a strip of rows. It sums along each row from the L1 cache,
// where its neighbours read the same numbers, and then down the strip in registers.
#include "cuda/device.h"
#include "cuda/warp.h"

namespace jax_splat {
namespace {

// A taller strip would repeat fewer rows, but leave a small picture too few warps.
constexpr int kThreads = 128, kStripRows = 22;

__global__ void __launch_bounds__(kThreads)
    blur_kernel(const __grid_constant__ BlurArguments a, uint32_t chunks, uint32_t strips) {
  await_previous_kernel();
  const int32_t column = blockIdx.x % chunks * kThreads + threadIdx.x;
  const int32_t top = blockIdx.x / chunks % strips * kStripRows;
  const uint32_t plane = blockIdx.x / chunks / strips;
  if (column >= a.output_columns()) return;

  float along[kStripRows + kTaps - 1];
  SPLAT_UNROLL
  for (int row = 0; row < kStripRows + kTaps - 1; ++row) {
    const float* source = a.input_row(plane, top + row);
    along[row] = under_window([&](int tap) {
      const uint32_t at = column + (tap - a.margin) * a.channels;
      return source && at < static_cast<uint32_t>(a.columns) ? source[at] : 0.0f;
    });
  }
  SPLAT_UNROLL
  for (int row = 0; row < kStripRows; ++row) {
    if (top + row >= a.output_rows()) break;
    a.output_row(plane, top + row)[column] =
        under_window([&](int tap) { return along[row + tap]; });
  }
}

}  // namespace

void blur(Device& device, const BlurArguments& a) {
  const uint32_t chunks = divide_up(a.output_columns(), kThreads),
                 strips = divide_up(a.output_rows(), kStripRows);
  launch(device, blur_kernel, a.planes * strips * chunks, kThreads, a, chunks, strips);
}

}  // namespace jax_splat
