// Lists of types, in which lenses, footprints and outputs are registered.
#pragma once

#include <type_traits>

#include "math/portable.h"

namespace jax_splat {

template <class... Types>
struct List {
  static constexpr int kSize = sizeof...(Types);

  // Calls visit(a value of the type, its index) for each type.
  template <class Visit>
  SPLAT_INLINE static void for_each(Visit visit) {
    int index = 0;
    (visit(Types{}, index++), ...);
  }

  // Calls visit(a value of the type) for the type at an index that is known only at run time.
  SPLAT_HOST_OR_DEVICE_VISITOR
  template <class Visit>
  SPLAT_INLINE static void with(int index, Visit visit) {
    int other = 0;
    (void)((index == other++ && (visit(Types{}), true)) || ...);
  }

  template <class Type>
  SPLAT_INLINE static constexpr int index_of() {
    int index = 0;
    (void)((std::is_same_v<Type, Types> || (++index, false)) || ...);
    return index;
  }
};

}  // namespace jax_splat
