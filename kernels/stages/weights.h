// Each Gaussian's weight at each pixel: summed up for the Gaussian, or the heaviest of the pixel.
#pragma once

#include "stages/blending.h"

namespace jax_splat {

template <class P, class Real>
struct MaskedPixel {
  Real transmittance, mask;

  // The splat's weight times the mask.
  SPLAT_INLINE Real blend(Real raw_alpha, BlendRules rules) {
    const Layer<Real> layer = P::Footprint::composite(transmittance, raw_alpha, rules);
    return layer.is_live & (layer.weight > 0) ? layer.weight * mask : Real{};
  }
};

// Of one splat, on some pixels.
template <class Real>
struct Contribution {
  Real total, largest, pixels;

  SPLAT_INLINE void add(Real weight) {
    total += weight, largest = max(weight, largest);
    pixels += weight > 0 ? broadcast<Real>(1) : Real{};
  }
};

struct WeightArguments : PassArguments {
  // Colours are not read, so one pass serves each footprint.
  template <class Run>
  void with_plain_pass(Run run) const {
    Footprints::with(job.options.footprint, [&](auto footprint) {
      if constexpr (footprint.kOccludes) run(Pass<decltype(footprint), Colors<3>>{});
    });
  }
};

struct ContributionArrays {
  Batched<float> mask;
  Batched<float> total, largest;  // Like `pixels`, cleared beforehand.
  Batched<int32_t> pixels;
};

struct ContributionArguments : WeightArguments {
  ContributionArrays arrays;
  SharedSums sums;

  template <class P>
  SPLAT_INLINE MaskedPixel<P, float> load_pixel(uint32_t view, const Viewport& viewport, int column,
                                                int row) const {
    if (!viewport.draws(column, row)) return {};
    const int32_t index = pixel_index(viewport, column, row);
    const float mask = arrays.mask ? arrays.mask.at(job.batch, view)[index] : 1;
    return {mask == 0 ? 0.0f : 1.0f, mask};
  }

  SPLAT_INLINE void add(uint32_t view, uint32_t index, const Contribution<float>& own) const {
    sums.add(arrays.total[view] + index, own.total);
    if (own.pixels == 0 || sums.accumulation == Accumulation::kBounds) return;
    // Positive floats order as their bits do.
    raise_atomically(reinterpret_cast<uint32_t*>(arrays.largest[view] + index),
                     bit_cast<uint32_t>(own.largest));
    add_atomically(arrays.pixels[view] + index, static_cast<int32_t>(own.pixels));
  }
};

// A walk finds this many of each pixel's Gaussians. Further walks find those that come after.
constexpr int kPicksPerWalk = 4;

template <class Real>
struct Picked {
  using Mask = typename Layer<Real>::Mask;

  Real weight;
  std::conditional_t<std::is_same_v<Real, float>, int32_t, Mask> index;

  SPLAT_INLINE Mask precedes(const Picked& other) const {
    return (weight > other.weight) | ((weight == other.weight) & (index < other.index));
  }
};

template <class P, class Real>
struct PickingPixel {
  Real transmittance;
  Picked<Real> last_taken;  // By the walks before this one.
  Picked<Real> picks[kPicksPerWalk];

  SPLAT_INLINE void blend(Real raw_alpha, int32_t index, BlendRules rules) {
    const Layer<Real> layer = P::Footprint::composite(transmittance, raw_alpha, rules);
    Picked<Real> next{layer.weight, decltype(next.index){} + index};
    next.weight = layer.is_live & last_taken.precedes(next) ? next.weight : Real{};
    if constexpr (std::is_same_v<Real, float>) {
      if (!next.precedes(picks[kPicksPerWalk - 1])) return;
    }
    SPLAT_UNROLL
    for (Picked<Real>& pick : picks) {
      const auto swaps = next.precedes(pick);
      const Picked<Real> held = pick;
      pick = {swaps ? next.weight : held.weight, swaps ? next.index : held.index};
      next = {swaps ? held.weight : next.weight, swaps ? held.index : next.index};
    }
  }
};

struct PickArrays {
  Batched<int32_t> indices;
  Batched<float> weights;
};

struct PickArguments : WeightArguments {
  PickArrays arrays;
  Channels picks;  // This walk's place among a pixel's.

  template <class P>
  SPLAT_INLINE PickingPixel<P, float> load_pixel(uint32_t view, const Viewport& viewport,
                                                 int column, int row) const {
    PickingPixel<P, float> pixel{viewport.draws(column, row) ? 1.0f : 0.0f, {INFINITY, 0}};
    SPLAT_UNROLL
    for (Picked<float>& pick : pixel.picks) pick = {0, -1};
    if (picks.first > 0 && viewport.draws(column, row)) {
      const int64_t last =
          int64_t{pixel_index(viewport, column, row)} * picks.total + picks.first - 1;
      pixel.last_taken = {arrays.weights[view][last], arrays.indices[view][last]};
      if (pixel.last_taken.index < 0) pixel.transmittance = 0;
    }
    return pixel;
  }

  template <class P>
  SPLAT_INLINE void store_pixel(uint32_t view, const Viewport& viewport, int column, int row,
                                const PickingPixel<P, float>& pixel) const {
    const int32_t index = pixel_index(viewport, column, row);
    if (index < 0) return;
    float weights[kPicksPerWalk], indices[kPicksPerWalk];
    SPLAT_UNROLL
    for (int i = 0; i < kPicksPerWalk; ++i)
      weights[i] = pixel.picks[i].weight, indices[i] = bit_cast<float>(pixel.picks[i].index);
    store_channels<kPicksPerWalk>(arrays.weights[view], index, picks, weights);
    store_channels<kPicksPerWalk>(reinterpret_cast<float*>(arrays.indices[view]), index, picks,
                                  indices);
  }
};

}  // namespace jax_splat
