// The additive sum's derivative. A task owns a run of Gaussians and reads the cotangent under each,
// so it needs no lists and no locks. A vector lane owns a pixel.
#include "cpu/additive.h"

#include "cpu/lanes.h"

namespace jax_splat {
namespace {

// A vector of pixels from `first` on, channel by channel. Lanes past `last` repeat it.
template <int kColors>
SPLAT_INLINE void load_pixels(const float* image, int32_t first, int32_t last, Channels channels,
                              Lanes (&to)[kColors]) {
  float planes[kColors][kLanes];
  if (kColors == 3 && first + kLanes - 1 <= last) {
    // A constant stride, which compilers turn into shuffles.
    const float* from = image + int64_t{first} * kColors;
    _Pragma("GCC unroll 1") for (int lane = 0; lane < kLanes; ++lane) {
      for (int c = 0; c < kColors; ++c) planes[c][lane] = from[lane * kColors + c];
    }
  } else {
    for (int lane = 0; lane < kLanes; ++lane) {
      float pixel[kColors];
      load_channels<kColors>(image, min(first + lane, last), channels, pixel);
      for (int c = 0; c < kColors; ++c) planes[c][lane] = pixel[c];
    }
  }
  memcpy(to, planes, sizeof(planes));
}

template <int kColors>
AdditiveSums<kColors, float> gather(const BoxedSplat<kColors>& splat, const float* d_image,
                                    ImageSize size, Channels channels) {
  const Lanes lanes = by_lane<Lanes>([](int lane) -> float { return lane; });
  AdditiveSums<kColors, Lanes> sums{};
  for (int row = 0; row < splat.rows; ++row) {
    for (int column = 0; column < splat.columns; column += kLanes) {
      const Lanes columns = lanes + static_cast<float>(column);
      const auto at = sample(splat.shape, columns, broadcast<Lanes>(row));
      const auto is_drawn =
          (columns < static_cast<float>(splat.columns)) & (at.log2_alpha >= kLog2MinWeight);
      Lanes d_pixels[kColors];
      load_pixels(d_image, splat.first_pixel + row * size.width + column,
                  size.width * size.height - 1, channels, d_pixels);
      for (Lanes& d : d_pixels) d = is_drawn ? d : Lanes{};
      sums.add(exp2(at.log2_alpha), at, splat.colors, d_pixels);
    }
  }
  AdditiveSums<kColors, float> totals;
  for (int i = 0; i < sums.kNumbers; ++i) totals.at[i] = sum_of(sums.at[i]);
  return totals;
}

}  // namespace

template <>
void gather_rows<kLanes>(const AdditiveBackwardArguments& a, uint32_t group, uint32_t begin,
                         uint32_t end) {
  with_colors(a.job.is_wide(), a.job.channels, [&](auto colors) {
    for (uint32_t row = begin; row < end; ++row) {
      a.run_row<decltype(colors)::kChannels>(
          group, row, [&](const auto& splat, const float* d_image, Channels channels) {
            return gather(splat, d_image, a.job.window, channels);
          });
    }
  });
}

}  // namespace jax_splat
