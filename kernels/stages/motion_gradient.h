// Where the gradient of a Gaussian's motion goes: it is added to that of its part's matrix.
#pragma once

#include "stages/deterministic.h"
#include "stages/rows.h"

namespace jax_splat {

struct MotionGradient {
  static constexpr int kNumbers = 12;  // The top three rows of a matrix.

  Batched<float> matrices;
  SharedSums sums;

  SPLAT_INLINE void add(const Batch& batch, uint32_t view, int32_t part, int entry,
                        float term) const {
    sums.add(matrices.at(batch, view) + 16 * int64_t{part} + entry, term);
  }

  SPLAT_INLINE void add(const Batch& batch, uint32_t view, int32_t part,
                        const Affine<float>& d) const {
    const Numbers<kNumbers> terms = top_rows(d);
    SPLAT_UNROLL
    for (int i = 0; i < kNumbers; ++i) add(batch, view, part, i, terms.at[i]);
  }
};

}  // namespace jax_splat
