// Atomic updates of memory that threads share, on the host and on the device.
#pragma once

#include "math/portable.h"

namespace jax_splat {

#ifdef __CUDA_ARCH__
template <class T>
SPLAT_INLINE void add_atomically(T* to, T value) {
  atomicAdd(to, value);
}

SPLAT_INLINE void raise_atomically(uint32_t* to, uint32_t value) { atomicMax(to, value); }
#else
template <class T, class Change>
SPLAT_INLINE void change_atomically(T* to, Change change) {
  T seen, changed;
  __atomic_load(to, &seen, __ATOMIC_RELAXED);
  do {
    changed = change(seen);
  } while (
      !__atomic_compare_exchange(to, &seen, &changed, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
}

template <class T>
SPLAT_INLINE void add_atomically(T* to, T value) {
  change_atomically(to, [&](T seen) { return seen + value; });
}

SPLAT_INLINE void raise_atomically(uint32_t* to, uint32_t value) {
  change_atomically(to, [&](uint32_t seen) { return max(seen, value); });
}
#endif

}  // namespace jax_splat
