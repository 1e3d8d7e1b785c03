// Which lens, footprint and outputs a call has, and its settings.
#pragma once

#include "lenses/all.h"
#include "stages/extras.h"

namespace jax_splat {

struct Options {
  float near, far, blur, max_alpha;
  int32_t lens, footprint;  // Indices in `Lenses` and `Footprints`.
  Depth depth;
  ExtraSet extras;
  bool antialias;
  // Between the two steps, `conics` holds the whitening and `depth_slopes` the slope per whitened
  // offset, and their cotangents are those of Projected::Gradient. Needles then lose nothing.
  bool is_whitened;

  SPLAT_INLINE bool is_sloped() const { return depth >= Depth::kSurface; }
  SPLAT_INLINE bool is_basic() const { return lens == kBasicLens && !is_sloped() && !extras; }

  // For options that are basic. It says so in constants, and the compiler drops the other code.
  SPLAT_INLINE Options as_basic() const {
    Options basic = *this;
    basic.lens = kBasicLens, basic.depth = Depth::kNone, basic.extras = 0;
    return basic;
  }

  static constexpr int32_t kBasicLens = Lenses::index_of<Pinhole>();
};

}  // namespace jax_splat
