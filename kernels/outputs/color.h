// The image, `kCount` channels at a time.
#pragma once

#include "outputs/output.h"

namespace jax_splat {

// Three colours come from the record. Any other number is wide, and comes straight from the scene.
template <int kCount>
struct Colors : Weighted<Numbers<kCount>> {
  static constexpr bool kIsWide = kCount != 3;
};

// Wide colours are drawn in passes of these sizes.
constexpr int kFewColors = 4, kManyColors = 16, kTracedColors = 8;

}  // namespace jax_splat
