// Blending one patch. blend_patch.cc defines these once for each vector width.
#pragma once

#include "stages/sum_writer.h"

namespace jax_splat {

template <int kWidth>
void blend_patch(const BlendArguments& arguments, uint32_t view, const Patch& patch);

template <int kWidth>
void blend_patch_backward(const BlendBackwardArguments& arguments, uint32_t view,
                          const Patch& patch);

// Guards the sums that a key stands for.
bool* lock_for(uintptr_t key);

// The widths that this processor can run, widest first, ended by 0.
const int* supported_lanes();

// For tests and benchmarks; the widest is the default. False if the width is not supported.
bool use_lanes(int lanes);

}  // namespace jax_splat
