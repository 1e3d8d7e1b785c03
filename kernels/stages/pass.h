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
  static constexpr bool kIsSloped = (std::is_same_v<Others, SlopedDepth> || ...);
  static constexpr bool kHasExtras = sizeof...(Others) > 1;
  static constexpr bool kWraps = Footprint::kWraps;
  // The gradient of a period is found as a probe's sums are, and kept with them.
  static constexpr bool kIsProbed = kWraps;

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
template <class Footprint, class... Outputs>
Pass<Footprint, Colors<3>, SlopedDepth, Outputs...> pass_with(List<Outputs...>) {
  return {};
}

// A backward pass that also sums the size of each pixel's part of the mean's gradient.
template <class P>
struct Probed : P {
  static constexpr bool kIsProbed = true;
};

template <class P>
using Values = Numbers<P::kValues>;

}  // namespace jax_splat
