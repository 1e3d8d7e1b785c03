// The projected footprint in a picture that wraps: offsets in x count modulo a period, so each
// pixel sees the nearest of a splat's copies.
#pragma once

#include "footprints/projected.h"

namespace jax_splat {

// How many periods lie between a splat and its nearest copy to something at this offset.
template <class Real>
SPLAT_INLINE Real turns_in(Real offset, float frequency) {
  // Adding 1.5·2²³ rounds to a whole number.
  return (offset * frequency + 12582912.0f) - 12582912.0f;
}

struct Wrapped : Projected {
  static constexpr bool kWraps = true;

  struct InTile : Projected::InTile {
    float offset;  // In x, from the mean to the anchor's first pixel.
    float period, frequency;

    SPLAT_INLINE static InTile of(Record record, Corner tile, float period) {
      const float offset = (tile.left + 0.5f) - record.splat.mean.x;
      record.splat.mean.x = tile.left + 0.5f;
      return {Projected::InTile::of(record, tile, 0), offset, period, period == 0 ? 0 : 1 / period};
    }

    template <class Real>
    SPLAT_INLINE Real turns_at(Real column) const {
      return turns_in(column + offset, frequency);
    }

    template <class Real>
    SPLAT_INLINE Real u_at(const Row<Real>& row, Real column) const {
      return Projected::InTile::u_at(
          row, fma(turns_at(column), broadcast<Real>(-period), column + offset));
    }
  };
};

// Calls visit(splat) for each copy that some of `width` columns from `left` on may see. With a
// period of 0, that is the splat itself.
template <class Visit>
SPLAT_INLINE void for_each_copy(Splat splat, float period, int left, int width, Visit visit) {
  if (period == 0) return visit(splat);
  // A little past the outer pixels' centres, where rounding may choose either copy.
  const float begin = left + 0.25f - splat.mean.x, length = width - 0.5f;
  const float first = turns_in(begin, 1 / period), last = turns_in(begin + length, 1 / period);
  splat.mean.x += first * period;
  // A band across the picture bounds any number of copies.
  const float steps = fabsf(last - first);
  if (!(steps <= 1)) splat.whitening.xx = 1e-9f, splat.whitening.xy = 0;
  SPLAT_NO_UNROLL
  for (int copies = steps == 1 ? 2 : 1; copies > 0; --copies) {
    visit(splat);
    splat.mean.x += (last - first) * period;
  }
}

}  // namespace jax_splat
