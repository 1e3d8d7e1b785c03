// The additive sum. A vector lane owns a pixel. Forward, a task owns a patch, whose sums stay in
// the L1 cache. Backward, it owns a run of Gaussians and reads the cotangent under each, so it
// needs no lists and no locks.
#include "cpu/additive.h"

#include "cpu/patch_walk.h"

namespace jax_splat {
namespace {

// value_at(lane) in each lane.
template <class Vector, class ValueAt>
SPLAT_INLINE Vector by_lane(ValueAt value_at) {
  decltype(value_at(0)) values[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = value_at(lane);
  Vector vector;
  memcpy(&vector, values, sizeof(vector));
  return vector;
}

template <int kColors>
void sum_pass(const BlendArguments& a, uint32_t view, const Patch& patch) {
  using P = Pass<kColors, 0>;
  Bits bits[kVectors];
  for (int i = 0; i < kVectors; ++i) {
    bits[i] = by_lane<Bits>([&](int lane) { return 1u << (i * kLanes + lane); });
  }
  PatchWalk<P, Pixel> walk(a, view, patch);
  // Nothing dims the light, so no pixel ever stops.
  walk.start([](int, int) { return Pixel<P, float>{1, 0, {}}; });
  walk.for_each_splat([&](uint32_t, const Record& stored, Values<P> colors,
                          uint32_t tiles) SPLAT_LAMBDA {
    const auto record = same_bits<AdditiveRecord>(stored);
    walk.for_each_tile(tiles, [&](Corner tile, Pixel<P, Lanes>* pixels, const Lanes* columns,
                                  const Lanes* rows) SPLAT_LAMBDA {
      const uint32_t inside = record.pixels_in_tile(tile.left, tile.top);
      const CenteredSplat near = record.relative_to(tile.left, tile.top & -kAnchorSide);
      for (int i = 0; inside && i < kVectors; ++i) {
        const Lanes exponent = log2_alpha(near, offset_at(near, columns[i], rows[i]));
        add_weighted(pixels[i].sums, power_of_two(exponent), (bits[i] & inside) != 0, colors.at);
      }
    });
  });
  walk.finish([&](int column, int row, const Pixel<P, float>& pixel) {
    a.store_pixel(view, walk.viewport, column, row, pixel);
  });
}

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
      load_channels<kColors>(image, lesser(first + lane, last), channels, pixel);
      for (int c = 0; c < kColors; ++c) planes[c][lane] = pixel[c];
    }
  }
  memcpy(to, planes, sizeof(planes));
}

template <int kColors>
AdditiveSums<kColors, float> gather(const Stamp<kColors>& stamp, const float* d_image,
                                    ImageSize size, Channels channels) {
  const Lanes lanes = by_lane<Lanes>([](int lane) -> float { return lane; });
  AdditiveSums<kColors, Lanes> sums{};
  for (int row = 0; row < stamp.rows; ++row) {
    for (int column = 0; column < stamp.columns; column += kLanes) {
      const Lanes columns = lanes + static_cast<float>(column);
      const Offset<Lanes> at = offset_at(stamp.splat, columns, all<Lanes>(row));
      const Lanes exponent = log2_alpha(stamp.splat, at);
      const auto is_drawn =
          (columns < static_cast<float>(stamp.columns)) & (exponent >= kLog2MinWeight);
      Lanes d_pixels[kColors];
      load_pixels(d_image, stamp.first_pixel + row * size.width + column,
                  size.width * size.height - 1, channels, d_pixels);
      for (Lanes& d : d_pixels) d = is_drawn ? d : Lanes{};
      sums.add(power_of_two(exponent), at, stamp.colors, d_pixels);
    }
  }
  AdditiveSums<kColors, float> totals;
  for (int i = 0; i < sums.kNumbers; ++i) totals.at[i] = sum_of(sums.at[i]);
  return totals;
}

}  // namespace

template <>
void sum_patch<kLanes>(const BlendArguments& a, uint32_t view, const Patch& patch) {
  with_color_count(a.job, a.job.channels - a.first_channel,
                   [&](auto colors) { sum_pass<decltype(colors)::value>(a, view, patch); });
}

template <>
void gather_rows<kLanes>(const AdditiveBackwardArguments& a, uint32_t group, uint32_t begin,
                         uint32_t end) {
  with_color_count(a.job, a.job.channels, [&](auto colors) {
    for (uint32_t row = begin; row < end; ++row) {
      a.run_row<decltype(colors)::value>(
          group, row, [&](const auto& stamp, const float* d_image, Channels channels) {
            return gather(stamp, d_image, a.job.window, channels);
          });
    }
  });
}

}  // namespace jax_splat
