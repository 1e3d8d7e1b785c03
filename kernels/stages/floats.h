// Float arrays in whichever precision the user keeps them, and loads and stores of their rows.
#pragma once

#include "math/precision.h"
#include "math/vector.h"
#include "stages/batch.h"

namespace jax_splat {

// The stride is in bytes.
struct Floats : Batched<char> {
  Precision precision;

  SPLAT_INLINE char* address(const Batch& batch, uint32_t view, int64_t number) const {
    return at(batch, view) + number * bytes_per_number(precision);
  }
};

// A row that is on its way from memory. Starting every load before converting any lets a GPU
// overlap them. `Value` is a struct of floats.
template <class Value>
class Fetched {
 public:
  SPLAT_INLINE Fetched(const Floats& array, const Batch& batch, uint32_t view, int64_t row)
      : precision_(array.precision) {
    const char* item = array.at(batch, view);
    if (precision_ == Precision::kFloat32) {
      copy_from(reinterpret_cast<const uint32_t*>(item) + row * kNumbers);
    } else {
      copy_from(reinterpret_cast<const uint16_t*>(item) + row * kNumbers);
    }
  }

  SPLAT_INLINE Value get() const {
    Bits bits = bits_;
    if (precision_ != Precision::kFloat32) {
      SPLAT_UNROLL
      for (int i = 0; i < kNumbers; ++i) {
        const uint16_t half = bits.at[i];
        bits.at[i] = bit_cast<uint32_t>(precision_ == Precision::kFloat16 ? widen(Float16{half})
                                                                          : widen(Bfloat16{half}));
      }
    }
    return bit_cast<Value>(bits);
  }

 private:
  static constexpr int kNumbers = sizeof(Value) / sizeof(float);

  struct Bits {
    uint32_t at[kNumbers];
  };

  template <class Word>
  SPLAT_INLINE void copy_from(const Word* words) {
    SPLAT_UNROLL
    for (int i = 0; i < kNumbers; ++i) bits_.at[i] = words[i];
  }

  Precision precision_;
  Bits bits_;
};

// An absent array reads as zero.
template <class Value>
SPLAT_INLINE Value load(const Floats& array, const Batch& batch, uint32_t view, int64_t row) {
  return array ? Fetched<Value>(array, batch, view, row).get() : Value{};
}

template <class Value>
SPLAT_INLINE void store_at(void* address, Precision precision, const Value& value) {
  constexpr int kNumbers = sizeof(Value) / sizeof(float);
  const auto numbers = bit_cast<Numbers<kNumbers>>(value);
  with_stored_type(precision, [&](auto stored) SPLAT_LAMBDA {
    SPLAT_UNROLL
    for (int i = 0; i < kNumbers; ++i)
      narrow(numbers.at[i], static_cast<decltype(stored)*>(address)[i]);
  });
}

// Does nothing for an absent array.
template <class Value>
SPLAT_INLINE void store(const Floats& array, const Batch& batch, uint32_t view, int64_t row,
                        const Value& value) {
  constexpr int kNumbers = sizeof(Value) / sizeof(float);
  if (array) store_at(array.address(batch, view, row * kNumbers), array.precision, value);
}

// Some neighbouring channels of an array with any number of them.
struct Channels {
  int32_t first, total;

  // Whether each four can move as one 16-byte access.
  SPLAT_INLINE bool are_aligned() const { return total % 4 == 0; }
};

// Channels past the last read as zero.
template <int kCount, class Stored>
SPLAT_INLINE void load_channels(const Stored* array, int64_t row, Channels channels, float* to) {
  const Stored* from = array + row * channels.total + channels.first;
  const int present = channels.total - channels.first;
  if (kCount % 4 == 0 && channels.are_aligned()) {
    struct alignas(4 * sizeof(Stored)) Four {
      Stored at[4];
    };
    SPLAT_UNROLL
    for (int i = 0; i < kCount / 4; ++i) {
      const Four four = 4 * i < present ? reinterpret_cast<const Four*>(from)[i] : Four{};
      SPLAT_UNROLL
      for (int j = 0; j < 4; ++j) to[4 * i + j] = widen(four.at[j]);
    }
  } else {
    SPLAT_UNROLL
    for (int i = 0; i < kCount; ++i) to[i] = widen(i < present ? from[i] : Stored{});
  }
}

template <int kCount, class Stored>
SPLAT_CALLED_ON_HOST void load_half_channels(const Stored* array, int64_t row, Channels channels,
                                             float* to) {
  load_channels<kCount>(array, row, channels, to);
}

template <int kCount>
SPLAT_INLINE void load_channels(const char* array, Precision precision, int64_t row,
                                Channels channels, float* to) {
  with_stored_type(precision, [&](auto stored) SPLAT_LAMBDA {
    const auto* numbers = reinterpret_cast<const decltype(stored)*>(array);
    sizeof(stored) == sizeof(float) ? load_channels<kCount>(numbers, row, channels, to)
                                    : load_half_channels<kCount>(numbers, row, channels, to);
  });
}

template <int kCount>
SPLAT_INLINE void store_channels(float* array, int64_t row, Channels channels, const float* from) {
  float* to = array + row * channels.total + channels.first;
  const int present = channels.total - channels.first;
  if (kCount % 4 == 0 && channels.are_aligned()) {
    SPLAT_UNROLL
    for (int i = 0; i + 3 < kCount; i += 4) {
      if (i < present)
        *reinterpret_cast<Quad*>(to + i) = {from[i], from[i + 1], from[i + 2], from[i + 3]};
    }
  } else {
    SPLAT_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (i < present) to[i] = from[i];
    }
  }
}

SPLAT_INLINE bool is_row_finite(const Floats& array, const Batch& batch, uint32_t view, int64_t row,
                                int32_t channels) {
  constexpr int kAtOnce = 8;
  bool finite = true;
  SPLAT_NO_UNROLL
  for (int32_t first = 0; first < channels; first += kAtOnce) {
    float numbers[kAtOnce];
    load_channels<kAtOnce>(array.at(batch, view), array.precision, row, {first, channels}, numbers);
    SPLAT_UNROLL
    for (int i = 0; i < kAtOnce; ++i) finite &= is_finite(numbers[i]);
  }
  return finite;
}

}  // namespace jax_splat
