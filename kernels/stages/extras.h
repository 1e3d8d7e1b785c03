// The values of all extra outputs for one splat, one after another, in whole quads.
#pragma once

#include "outputs/all.h"

namespace jax_splat {

// Bit i stands for the output at index i of `Extras`.
using ExtraSet = uint32_t;

// Calls visit(output, its index, where its values begin) for each output in the set.
template <class Visit>
SPLAT_INLINE void for_each_extra(ExtraSet set, Visit visit) {
  int first = 0;
  Extras::for_each([&](auto output, int index) SPLAT_LAMBDA {
    if (set >> index & 1) visit(output, index, first);
    first += output.kValues;
  });
}

template <class... Outputs>
constexpr int count_values(List<Outputs...>) {
  return (Outputs::kValues + ...);
}

constexpr int kExtraQuads = divide_up(count_values(Extras{}), 4);

// How many quads hold the values of a set.
SPLAT_INLINE int extra_quads(ExtraSet set) {
  int end = 0;
  for_each_extra(set, [&](auto output, int, int first) { end = first + output.kValues; });
  return divide_up(end, 4);
}

// Also holds their gradient.
struct ExtraValues {
  Quad quads[kExtraQuads];

  SPLAT_INLINE float& operator[](int i) { return quads[i / 4].at[i % 4]; }
  SPLAT_INLINE float operator[](int i) const { return quads[i / 4].at[i % 4]; }

  template <class Output>
  SPLAT_INLINE typename Output::Value get(Output, int first) const {
    Numbers<Output::kValues> numbers;
    SPLAT_UNROLL
    for (int i = 0; i < Output::kValues; ++i) numbers.at[i] = (*this)[first + i];
    return bit_cast<typename Output::Value>(numbers);
  }

  template <class Value>
  SPLAT_INLINE void set(int first, Value value) {
    constexpr int kCount = sizeof(Value) / sizeof(float);
    SPLAT_UNROLL
    for (int i = 0; i < kCount; ++i) (*this)[first + i] = bit_cast<Numbers<kCount>>(value).at[i];
  }

  SPLAT_INLINE void operator+=(const ExtraValues& other) {
    SPLAT_UNROLL
    for (int i = 0; i < 4 * kExtraQuads; ++i) (*this)[i] += other[i];
  }

  template <class Test>
  SPLAT_INLINE bool all(Test test) const {
    bool holds = true;
    SPLAT_UNROLL
    for (int i = 0; i < 4 * kExtraQuads; ++i) holds &= test((*this)[i]);
    return holds;
  }
};

SPLAT_INLINE bool is_finite(const ExtraValues& values) {
  return values.all([](float x) { return is_finite(x); });
}

SPLAT_INLINE bool is_zero(const ExtraValues& values) {
  return values.all([](float x) { return x == 0; });
}

}  // namespace jax_splat
