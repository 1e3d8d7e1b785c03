// SSIM's window. A block owns a strip of rows and a lane one column of it, which it sums down in
// registers. The lanes then share those sums, and each sums along the row.
#include "cuda/device.h"
#include "cuda/warp.h"
#include "training/ssim.h"

namespace jax_splat {
namespace {

// A taller strip would load fewer rows twice, but fewer blocks would fit in shared memory.
constexpr int kThreads = 256, kStripRows = 8;

// How the blocks share a picture.
struct Strips {
  int32_t channels;  // That a block takes: all of a few, or else one, so that its margin is narrow.
  int32_t groups, pixels, chunks, count;

  explicit Strips(const Windows& w)
      : channels(w.channels <= 4 ? w.channels : 1),
        groups(w.channels / channels),
        pixels(kThreads / channels - (kTaps - 1)),
        chunks(divide_up(w.output_columns() / w.channels, pixels)),
        count(divide_up(w.output_rows(), kStripRows)) {}
};

template <class Work>
__global__ void __launch_bounds__(kThreads, 3)
    window_kernel(const Windows w, const __grid_constant__ Work work, const Strips strips) {
  await_previous_kernel();
  constexpr int kMaps = Work::kMaps;
  __shared__ float down[kStripRows][kMaps][kThreads];
  const uint32_t chunk = blockIdx.x / strips.groups, strip = chunk / strips.chunks;
  const int32_t picture = strip / strips.count, top = strip % strips.count * kStripRows;
  const int32_t pixel = threadIdx.x / strips.channels;
  const int32_t column = (chunk % strips.chunks * strips.pixels + pixel) * w.channels +
                         blockIdx.x % strips.groups + threadIdx.x % strips.channels;

  const int32_t source = column - w.margin * w.channels;
  Numbers<kMaps> loaded[kStripRows + kTaps - 1];
  SPLAT_UNROLL
  for (int i = 0; i < kStripRows + kTaps - 1; ++i) {
    // Clamped, so that no branch keeps the loads from starting together.
    const int32_t row = top + i - w.margin, near_row = clamp(row, 0, w.rows - 1),
                  near_column = clamp(source, 0, w.columns - 1);
    loaded[i] = work.load(picture, int64_t{near_row} * w.columns + near_column);
    SPLAT_UNROLL
    for (float& number : loaded[i].at)
      number = row == near_row && source == near_column ? number : 0;
  }
  SPLAT_UNROLL
  for (int row = 0; row < kStripRows; ++row) {
    SPLAT_UNROLL
    for (int map = 0; map < kMaps; ++map)
      down[row][map][threadIdx.x] =
          under_window([&](int tap) { return loaded[row + tap].at[map]; });
  }
  __syncthreads();

  if (pixel >= strips.pixels || column >= w.output_columns()) return;
  SPLAT_UNROLL
  for (int row = 0; row < kStripRows; ++row) {
    if (top + row >= w.output_rows()) break;
    Numbers<kMaps> means;
    SPLAT_UNROLL
    for (int map = 0; map < kMaps; ++map) {
      means.at[map] = under_window(
          [&](int tap) { return down[row][map][threadIdx.x + tap * strips.channels]; });
    }
    work.store(picture, int64_t{top + row} * w.output_columns() + column, means);
  }
}

}  // namespace

template <class Work>
void slide_window(Device& device, const Windows& w, const Work& work) {
  const Strips strips(w);
  const int64_t blocks = w.pictures * strips.count * strips.chunks * strips.groups;
  launch(device, window_kernel<Work>, blocks, kThreads, w, work, strips);
}

template void slide_window(Device&, const Windows&, const SsimForward<false>&);
template void slide_window(Device&, const Windows&, const SsimForward<true>&);
template void slide_window(Device&, const Windows&, const SsimBackward<false>&);
template void slide_window(Device&, const Windows&, const SsimBackward<true>&);
template void slide_window(Device&, const Windows&, const Blur&);

}  // namespace jax_splat
