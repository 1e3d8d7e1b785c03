// Parallel rays. The focal length is in pixels per unit of the world.
#pragma once

#include "lenses/lens.h"

namespace jax_splat {

struct Orthographic : Lens<Orthographic> {
  static constexpr const char* kName = "orthographic";
  static constexpr bool kIsCentral = false;

  template <class Real>
  SPLAT_INLINE static Vector2<Real> project(Vector3<Real> p) {
    return {p.x, p.y};
  }
};

}  // namespace jax_splat
