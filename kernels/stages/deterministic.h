// Sums that come out the same on every run, for `Options(deterministic=True)`.
//
// Blending's backward pass runs twice. The first walk leaves the size of each sum's largest term
// where the float sum would be. The second adds the terms as integers, in a unit that follows from
// that size. Every sum has its own unit, so a huge one costs the others no accuracy.
//
// A camera's gradient is kept in parts, each with one writer, which are added in a fixed order.
#pragma once

#include <utility>

#include "math/atomic.h"
#include "math/fixed_point.h"
#include "stages/arrays.h"

namespace jax_splat {

// What a backward walk does with each term.
enum class Accumulation : int32_t { kFloats, kBounds, kIntegers };

// An integer for each float of `Sums`. A row here is four of them, which it turns back into floats.
struct IntegerSums {
  float* floats;
  unsigned long long* integers;
  int64_t count;
  int32_t bits;  // For each term.

  SPLAT_INLINE static uint32_t* bound_of(float* sum) { return reinterpret_cast<uint32_t*>(sum); }
  SPLAT_INLINE unsigned long long* integer_of(const float* sum) const {
    return integers + (sum - floats);
  }

  SPLAT_INLINE uint32_t groups() const { return 1; }
  SPLAT_INLINE int64_t rows() const { return count / 4; }

  SPLAT_INLINE void operator()(uint32_t, int64_t row) const {
    struct alignas(16) Four {
      unsigned long long at[4];
    };
    Quad quad = reinterpret_cast<const Quad*>(floats)[row];
    uint32_t bounds[4];
    memcpy(bounds, &quad, sizeof(quad));
    if ((bounds[0] | bounds[1] | bounds[2] | bounds[3]) == 0) return;
    const Four four = reinterpret_cast<const Four*>(integers)[row];
    SPLAT_UNROLL
    for (int i = 0; i < 4; ++i) quad.at[i] = FixedPoint(bounds[i], bits).decode(four.at[i]);
    reinterpret_cast<Quad*>(floats)[row] = quad;
  }
};

// Sums that any thread may add to, in one walk or in the two deterministic ones.
struct SharedSums {
  Accumulation accumulation;
  IntegerSums integers;

  SPLAT_INLINE void add(float* sum, float term) const {
    if (term == 0) return;
    if (accumulation == Accumulation::kFloats) return add_atomically(sum, term);
    uint32_t* bound = IntegerSums::bound_of(sum);
    if (accumulation == Accumulation::kBounds) return raise_atomically(bound, magnitude_bits(term));
    add_atomically(integers.integer_of(sum), FixedPoint(*bound, integers.bits).encode(term));
  }
};

// Each run of `kRows` Gaussians has a part, which holds a camera's gradient for every view.
struct CameraParts {
  static constexpr int kRows = 32;

  float* data;
  int64_t count, stride;

  // For each view.
  static int64_t numbers_in(CameraArrays wanted) {
    int64_t numbers = 0;
    wanted.for_each([&](const Batched<float>& array) { numbers += array ? array.stride : 0; });
    return numbers;
  }

  // Calls visit(its place in the first part, the array) for each array that is present.
  template <class Visit>
  void for_each_in_first(const Batch& batch, CameraArrays& arrays, Visit visit) const {
    const int64_t numbers = numbers_in(arrays);
    float* next = data;
    arrays.for_each([&](Batched<float>& array) {
      if (array)
        visit(Batched<float>{std::exchange(next, next + array.stride), numbers, batch.all()},
              array);
    });
  }
};

// One level of a tree of additions, in place. A row is one number of the parts that remain.
struct FoldArguments {
  static constexpr int kFanIn = 32;

  CameraParts parts;

  SPLAT_INLINE int64_t remaining() const { return divide_up<int64_t>(parts.count, kFanIn); }
  SPLAT_INLINE uint32_t groups() const { return 1; }
  SPLAT_INLINE int64_t rows() const { return remaining() * parts.stride; }

  SPLAT_INLINE void operator()(uint32_t, int64_t row) const {
    float sum = 0;
    SPLAT_UNROLL
    for (int i = 0; i < kFanIn; ++i) {
      const int64_t at = row + i * rows();
      sum += at < parts.count * parts.stride ? parts.data[at] : 0.0f;
    }
    parts.data[row] = sum;
  }
};

// Sums an array that is full on every axis over the views that share an item of `to`.
struct SumViewsArguments {
  Batch batch;
  Batched<float> from, to;

  SPLAT_INLINE uint32_t groups() const { return 1; }
  SPLAT_INLINE int64_t rows() const { return batch.count(to.axes) * to.stride; }

  SPLAT_INLINE void operator()(uint32_t, int64_t row) const {
    const Axes summed = batch.others(to.axes);
    const uint32_t first_view = batch.view_of(row / to.stride, to.axes);
    float sum = 0;
    for (uint32_t member = 0; member < batch.count(summed); ++member)
      sum += from[first_view + batch.view_of(member, summed)][row % to.stride];
    to.data[row] = sum;
  }
};

}  // namespace jax_splat
