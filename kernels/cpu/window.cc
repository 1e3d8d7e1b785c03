// SSIM's window. A task owns a block of the output. It sums along each row of the input into a ring
// of lines that stays in the cache, and then down the ring, in loops that the compiler vectorises.
#include "cpu/device.h"
#include "training/ssim.h"

namespace jax_splat {
namespace {

constexpr int kTaskRows = 64, kChunk = 416, kLine = kChunk + (kTaps - 1) * kMaxWindowChannels;

template <class Work>
void slide_over_block(const Windows w, const Work work, int64_t picture, int32_t top,
                      int32_t bottom, int32_t first) {
  constexpr int kMaps = Work::kMaps;
  const int32_t count = min(kChunk, w.output_columns() - first);
  const int32_t length = count + (kTaps - 1) * w.channels;
  // A line starts at this column of the input, and is inside it from `begin` to `end`.
  const int32_t start = first - w.margin * w.channels;
  const int32_t begin = max(-start, 0), end = min(w.columns - start, length);

  float lines[kMaps][kLine], ring[kTaps][kMaps][kChunk], means[kMaps][kChunk];
  for (int32_t row = top; row < bottom + kTaps - 1; ++row) {
    const int32_t source = row - w.margin;
    const bool is_inside = source >= 0 && source < w.rows;
    if (row == top || !is_inside) {
      for (auto& line : lines) memset(line, 0, length * sizeof(float));
    }
    const int64_t place = int64_t{source} * w.columns + start, stop = is_inside ? end : 0;
    for (int64_t i = begin; i < stop; ++i) {
      const auto loaded = work.load(picture, place + i);
      for (int map = 0; map < kMaps; ++map) lines[map][i] = loaded.at[map];
    }
    for (int map = 0; map < kMaps; ++map) {
      for (int32_t i = 0; i < count; ++i) {
        ring[row % kTaps][map][i] =
            under_window([&](int tap) SPLAT_LAMBDA { return lines[map][i + tap * w.channels]; });
      }
    }
    const int32_t done = row - (kTaps - 1);
    if (done < top) continue;
    for (int map = 0; map < kMaps; ++map) {
      for (int32_t i = 0; i < count; ++i) {
        means[map][i] =
            under_window([&](int tap) SPLAT_LAMBDA { return ring[(done + tap) % kTaps][map][i]; });
      }
    }
    for (int32_t i = 0; i < count; ++i) {
      Numbers<kMaps> own;
      for (int map = 0; map < kMaps; ++map) own.at[map] = means[map][i];
      work.store(picture, int64_t{done} * w.output_columns() + first + i, own);
    }
  }
}

}  // namespace

template <class Work>
void slide_window(Device& device, const Windows& w, const Work& work) {
  parallel_for_rows(device, w.pictures, w.output_rows(), kTaskRows,
                    [&](int64_t picture, int32_t top, int32_t bottom) {
                      for (int32_t first = 0; first < w.output_columns(); first += kChunk)
                        slide_over_block(w, work, picture, top, bottom, first);
                    });
}

template void slide_window(Device&, const Windows&, const SsimForward<false>&);
template void slide_window(Device&, const Windows&, const SsimForward<true>&);
template void slide_window(Device&, const Windows&, const SsimBackward<false>&);
template void slide_window(Device&, const Windows&, const SsimBackward<true>&);
template void slide_window(Device&, const Windows&, const Blur&);

}  // namespace jax_splat
