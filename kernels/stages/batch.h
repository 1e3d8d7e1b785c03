// Arrays with leading batch axes. On each axis an array is either full or shared (size 1).
#pragma once

#include "math/portable.h"

namespace jax_splat {

constexpr int kMaxBatchRank = 8;

// Bit i stands for batch axis i.
using Axes = uint32_t;

// An index that counts over the axes `from`, as one that counts over `to`.
SPLAT_CALLED_ON_HOST uint32_t reindex(int32_t rank, const uint32_t* sizes, uint32_t index,
                                      Axes from, Axes to) {
  uint32_t result = 0, stride = 1;
  SPLAT_NO_UNROLL
  for (int i = 0; i < rank; ++i) {
    const uint32_t size = from >> i & 1 ? sizes[i] : 1;
    if (to >> i & 1) {
      result += index % size * stride;
      stride *= sizes[i];
    }
    index /= size;
  }
  return result;
}

// The axes of one call, innermost first. Each combination of positions is a view.
struct Batch {
  int32_t rank;
  uint32_t sizes[kMaxBatchRank];

  SPLAT_INLINE Axes all() const { return (1u << rank) - 1; }
  SPLAT_INLINE Axes others(Axes axes) const { return all() & ~axes; }
  SPLAT_INLINE uint32_t views() const { return count(all()); }

  // The number of items in an array that is full on `axes`.
  SPLAT_INLINE uint32_t count(Axes axes) const {
    uint32_t product = 1;
    SPLAT_NO_UNROLL
    for (int i = 0; i < rank; ++i) product *= axes >> i & 1 ? sizes[i] : 1;
    return product;
  }

  // Which of those items a view uses.
  SPLAT_INLINE uint32_t item_of(uint32_t view, Axes axes) const {
    return convert(view, all(), axes);
  }

  // The first view that uses an item. Views for disjoint axes add up.
  SPLAT_INLINE uint32_t view_of(uint32_t item, Axes axes) const {
    return convert(item, axes, all());
  }

 private:
  SPLAT_INLINE uint32_t convert(uint32_t index, Axes from, Axes to) const {
    if (from == to) return index;
    return (from & to) == 0 ? 0 : reindex(rank, sizes, index, from, to);
  }
};

// `data` is null for an array that is absent or empty.
template <class T>
struct Batched {
  T* data;
  int64_t stride;  // Elements from one item to the next.
  Axes axes;

  SPLAT_INLINE explicit operator bool() const { return data != nullptr; }

  SPLAT_INLINE T* at(const Batch& batch, uint32_t view) const {
    return data + batch.item_of(view, axes) * stride;
  }

  // For an array that is full on every axis. One that holds a group of views is offset to suit.
  SPLAT_INLINE T* operator[](uint32_t view) const { return data + view * stride; }
};

}  // namespace jax_splat
