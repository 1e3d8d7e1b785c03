// The additive sum and its derivative. additive.cc defines these once for each vector width.
#pragma once

#include "common/additive.h"

namespace jax_splat {

template <int kWidth>
void sum_patch(const BlendArguments& arguments, uint32_t view, const Patch& patch);

template <int kWidth>
void gather_rows(const AdditiveBackwardArguments& arguments, uint32_t group, uint32_t begin,
                 uint32_t end);

}  // namespace jax_splat
