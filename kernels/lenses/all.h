// Every lens. Exported functions hold a lens's index, so new ones go at the end.
#pragma once

#include "lenses/fisheye.h"
#include "lenses/orthographic.h"
#include "lenses/pinhole.h"
#include "math/list.h"

namespace jax_splat {

using Lenses = List<Pinhole, Orthographic, Fisheye>;

}  // namespace jax_splat
