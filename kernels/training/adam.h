// One step of Adam on an array whose rows are the trainer's slots, in place.
//
// XLA's own fusion reads every row, and at half the memory's speed. This reads only the rows in
// use.
#pragma once

#include "math/affine.h"
#include "math/harmonics.h"

namespace jax_splat {

struct Device;

// In the order of jax_splat/_ffi/adam.py, which folds the corrections for bias into rate and
// epsilon.
struct AdamStep {
  float rate, first_decay, second_decay, epsilon;
  float columns;  // Only this many numbers at the start of each row are updated.

  // A number that would stop being finite is kept.
  SPLAT_INLINE void apply(float gradient, float& value, float& first, float& second) const {
    const float m = first_decay * first + (1 - first_decay) * gradient;
    const float v = second_decay * second + (1 - second_decay) * gradient * gradient;
    const float moved = value - rate * m / (sqrtf(v) + epsilon);
    // By bits, since a compiler would make a branch of three choices, and not vectorise.
    const uint32_t is_good = -uint32_t(is_finite(v) & is_finite(moved));
    const auto accept = [&](float& old, float given) SPLAT_LAMBDA {
      old = bit_cast<float>((bit_cast<uint32_t>(given) & is_good) |
                            (bit_cast<uint32_t>(old) & ~is_good));
    };
    accept(value, moved), accept(first, m), accept(second, v);
  }

  // With no moments: plain gradient descent.
  SPLAT_INLINE void apply(float gradient, float& value) const {
    const float moved = value - rate * gradient;
    value = is_finite(moved) ? moved : value;
  }
};

// One view's gradient of the higher harmonics is that of the first, times a ratio of polynomials in
// the direction of sight. So it is never stored, which would take 180 bytes a Gaussian.
struct RestGradient {
  static constexpr int kMaxColumns = rest_floats(16);

  const Vec3 *d_base, *means;
  const float* camera_from_world;

  SPLAT_INLINE Vec3 eye() const {
    const float* m = camera_from_world;
    return Affine<float>{{{m[0], m[1], m[2]}, {m[4], m[5], m[6]}, {m[8], m[9], m[10]}},
                         {m[3], m[7], m[11]}}
        .origin();
  }

  SPLAT_INLINE void write(int64_t row, Vec3 eye, int columns, float* to) const {
    const Vec3 sight = means[row] - eye, d_color = (1 / kY0) * d_base[row];
    const Vec3 direction = is_zero(d_color) ? Vec3{} : inverse_length(sight) * sight;
    for_each_harmonic<16>(direction, [&](int k, float value, Vec3) SPLAT_LAMBDA {
      if (3 * k > columns) return;
      const Vec3 d = value * d_color;
      to[3 * k - 3] = d.x, to[3 * k - 2] = d.y, to[3 * k - 1] = d.z;
    });
  }
};

struct AdamArguments {
  float *values, *firsts, *seconds;  // The moments may be null.
  const float* gradient;             // Null if `rest` gives it.
  RestGradient rest;
  const bool* is_used;
  const AdamStep* step;
  int64_t rows;
  uint32_t columns;
};

void adam(Device& device, const AdamArguments& arguments);

}  // namespace jax_splat
