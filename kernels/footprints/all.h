// Every footprint.
#pragma once

#include "footprints/additive.h"
#include "footprints/projected.h"
#include "footprints/traced.h"
#include "footprints/wrapped.h"
#include "math/list.h"

namespace jax_splat {

using Footprints = List<Projected, Additive, Wrapped, Traced>;

}  // namespace jax_splat
