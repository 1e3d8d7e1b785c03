// The cameras that a warp loops over, a few at a time in shared memory.
//
// Finding a camera's position takes a matrix inverse. Here each lane works out another camera's,
// where otherwise all 32 lanes would work out every one.
#pragma once

#include "cuda/warp.h"
#include "stages/rows.h"

namespace jax_splat {

class WarpCameras {
 public:
  // Call it for each step from 0 up to `steps` in turn. `view_at(step)` gives a step's view.
  template <class ViewAt>
  SPLAT_DEVICE const PlainCamera& at(uint32_t step, uint32_t steps, const CameraArrays& cameras,
                                     const Batch& batch, ViewAt view_at) {
    if (step % kHeld == 0) {
      __syncwarp();
      if (lane_id() < kHeld && step + lane_id() < steps)
        held_[lane_id()] = load_camera(cameras, batch, view_at(step + lane_id()));
      __syncwarp();
    }
    return held_[step % kHeld];
  }

 private:
  // More would cost the shared memory that the harmonics need.
  static constexpr int kHeld = 8;

  PlainCamera held_[kHeld];
};

}  // namespace jax_splat
