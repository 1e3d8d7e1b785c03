// The walks over one patch. Each is defined once for each vector width.
#pragma once

#include "stages/blending_tangent.h"
#include "stages/sum_writer.h"
#include "stages/weights.h"

namespace jax_splat {

template <int kWidth>
void blend_patch(const BlendArguments& arguments, uint32_t view, const Patch& patch);

template <int kWidth>
void blend_patch_backward(const BlendBackwardArguments& arguments, uint32_t view,
                          const Patch& patch);

// `rank` is the patch's place among those of its view.
template <int kWidth>
void blend_patch_tangent(const BlendTangentArguments& arguments, uint32_t walk, uint32_t rank);

template <int kWidth>
void sum_patch(const ContributionArguments& arguments, uint32_t view, const Patch& patch);

template <int kWidth>
void pick_patch(const PickArguments& arguments, uint32_t view, const Patch& patch);

// Guards the sums that a key stands for.
bool* lock_for(uintptr_t key);

// The widths that this processor can run, widest first, ended by 0.
const int* supported_lanes();

// For tests and benchmarks; the widest is the default. False if the width is not supported.
bool use_lanes(int lanes);

}  // namespace jax_splat
