// Every output.
#pragma once

#include "math/list.h"
#include "outputs/color.h"
#include "outputs/depth.h"
#include "outputs/normal.h"

namespace jax_splat {

// A splat keeps the values of the extras up to the last that is wanted. Exported functions have
// room for no more than they wanted, so new ones go at the end.
using Extras = List<Normal>;

}  // namespace jax_splat
