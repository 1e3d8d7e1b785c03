// One step of Adam on an array whose rows are the trainer's slots, in place.
//
// XLA's own fusion reads every row, and at half the memory's speed. This reads only the rows in
// use.
#pragma once

#include "stages/floats.h"

namespace jax_splat {

// In the order of jax_splat/_ffi/adam.py, which folds the corrections for bias into rate and
// epsilon.
struct AdamStep {
  float rate, first_decay, second_decay, epsilon;
  float columns;  // Only this many numbers at the start of each row are updated.
};

// For `for_each_row`, whose groups are chunks of rows here, and whose rows are quads of numbers.
struct AdamArguments {
  // A multiple of four, so that every chunk starts on a quad.
  static constexpr uint32_t kChunkRows = 4096;

  float *values, *firsts, *seconds;
  const float* gradient;
  const bool* is_used;
  const AdamStep* step;
  int64_t row_count;
  uint32_t columns;

  SPLAT_INLINE uint32_t groups() const { return divide_up<int64_t>(row_count, kChunkRows); }
  SPLAT_INLINE int64_t rows() const { return kChunkRows / 4 * columns; }

  SPLAT_INLINE void operator()(uint32_t chunk, uint32_t quad) const {
    const AdamStep s = *step;
    int64_t row = int64_t{chunk} * kChunkRows + 4 * quad / columns;
    uint32_t column = 4 * quad % columns;
    const int64_t first = row * columns + column;
    const int present = min<int64_t>(row_count * columns - first, 4);
    bool is_wanted[4], is_any_wanted = false;
    SPLAT_UNROLL
    for (int i = 0; i < 4; ++i) {
      is_any_wanted |= is_wanted[i] = i < present && is_used[row] && column < s.columns;
      if (++column == columns) column = 0, ++row;
    }
    if (!is_any_wanted) return;

    const Quad g = load(gradient + first, present);
    Quad value = load(values + first, present), m = load(firsts + first, present),
         v = load(seconds + first, present);
    SPLAT_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float new_m = s.first_decay * m.at[i] + (1 - s.first_decay) * g.at[i];
      const float new_v = s.second_decay * v.at[i] + (1 - s.second_decay) * g.at[i] * g.at[i];
      const float moved = value.at[i] - s.rate * new_m / (sqrtf(new_v) + s.epsilon);
      if (is_wanted[i] & is_finite(new_v) & is_finite(moved)) {
        value.at[i] = moved, m.at[i] = new_m, v.at[i] = new_v;
      }
    }
    store(values + first, present, value);
    store(firsts + first, present, m);
    store(seconds + first, present, v);
  }

 private:
  SPLAT_INLINE static Quad load(const float* from, int present) {
    if (present == 4) return *reinterpret_cast<const Quad*>(from);
    return {from[0], present > 1 ? from[1] : 0, present > 2 ? from[2] : 0, 0};
  }

  SPLAT_INLINE static void store(float* to, int present, Quad quad) {
    if (present == 4) {
      *reinterpret_cast<Quad*>(to) = quad;
      return;
    }
    SPLAT_UNROLL
    for (int i = 0; i < 3; ++i) {
      if (i < present) to[i] = quad.at[i];
    }
  }
};

}  // namespace jax_splat
