// The additive sum's derivative. additive.cc defines it once for each vector width.
#pragma once

#include "stages/additive.h"

namespace jax_splat {

template <int kWidth>
void gather_rows(const AdditiveBackwardArguments& arguments, uint32_t group, uint32_t begin,
                 uint32_t end);

}  // namespace jax_splat
