// The custom calls. Each takes its buffers from a Call and runs stages on a Device.
#pragma once

#include "binding/call.h"
#include "common/stages.h"

namespace jax_splat {

void render_forward(Device& device, Call& call);
void render_backward(Device& device, Call& call);
void project_forward(Device& device, Call& call);
void project_backward(Device& device, Call& call);
void rasterize_forward(Device& device, Call& call);
void rasterize_backward(Device& device, Call& call);
void additive_forward(Device& device, Call& call);
void additive_backward(Device& device, Call& call);

// These draw nothing, so they have no Call. Adam's results are its first operands.
void adam(Device& device, ffi::RemainingArgs operands, ffi::RemainingRets results, ffi::Dictionary);
void blur_planes(Device& device, ffi::RemainingArgs operands, ffi::RemainingRets results,
                 ffi::Dictionary attributes);

}  // namespace jax_splat
