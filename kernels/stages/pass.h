// What one walk over the lists blends: a footprint, some colours, and other outputs.
#pragma once

#include "footprints/all.h"
#include "outputs/all.h"

namespace jax_splat {

// A splat's values, and a pixel's channels, are those of each output in turn.
template <class FootprintType, class Color, class... Others>
struct Pass {
  using Footprint = FootprintType;
  using InTile = typename Footprint::InTile;

  static constexpr int kColors = Color::kChannels;
  static constexpr int kValues = (Color::kValues + ... + Others::kValues);
  static constexpr int kChannels = (Color::kChannels + ... + Others::kChannels);
  static constexpr int kDepth = kColors;  // As a value and as a channel, if there is a depth.

  static constexpr bool kIsWide = Color::kIsWide;
  static constexpr bool kHasVariance = (std::is_same_v<Others, DepthAndVariance> || ...);
  static constexpr bool kIsSloped = (kHasVariance || ... || std::is_same_v<Others, SlopedDepth>);
  static constexpr bool kHasExtras = sizeof...(Others) > 1;
  static constexpr bool kWraps = Footprint::kWraps, kIsTraced = Footprint::kIsTraced;
  static constexpr bool kHasRays = Footprint::kHasRays, kMayFollowRays = kHasRays && kWraps;
  // The gradient of a period is found as a probe's sums are, and kept with them.
  static constexpr bool kIsProbed = kWraps;

  using Depth = SlopedDepthWith<1 + kHasVariance>;  // If it is sloped.

  // Null unless there is a sloped depth.
  SPLAT_INLINE static const float* depth_values(const Numbers<kValues>& values) {
    return kIsSloped ? values.at + kDepth : nullptr;
  }

  // A splat at a pixel. Only a footprint with rays reads `ray`.
  template <class Real>
  SPLAT_INLINE static auto at(const InTile& splat, Real column, Real row, Vector3<Real> ray,
                              BlendRules rules) {
    if constexpr (kIsTraced) {
      return Footprint::at(splat, column, row, ray, rules);
    } else {
      return sample(splat, column, row);
    }
  }

  // Calls visit(output, its first value, its first channel) for each output.
  template <class Visit>
  SPLAT_INLINE static void for_each_output(Visit visit) {
    int value = 0, channel = 0;
    List<Color, Others...>::for_each([&](auto output, int) SPLAT_LAMBDA {
      visit(output, value, channel);
      value += output.kValues, channel += output.kChannels;
    });
  }
};

// Extras always come together and behind the depth's values, wanted or not, so that few passes are
// compiled and a splat's values are its record's and then its extras'.
template <class Footprint, class Depth, class... Outputs>
Pass<Footprint, Colors<3>, Depth, Outputs...> pass_with(List<Outputs...>) {
  return {};
}

// A backward pass that also sums the size of each pixel's part of the mean's gradient.
template <class P>
struct Probed : P {
  static constexpr bool kIsProbed = true;
};

// A member that is empty in a pass that has no use for it.
template <class T>
struct Absent {};

template <bool kIsPresent, class T>
using OnlyIf = std::conditional_t<kIsPresent, T, Absent<T>>;

template <class P>
using Values = Numbers<P::kValues>;

}  // namespace jax_splat
