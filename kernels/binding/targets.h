// The custom calls. Each takes its buffers from a Call and runs stages on a Device.
#pragma once

#include "binding/table.h"

namespace jax_splat {

struct Device;

// Raise it, here and in jax_splat/_ffi/native.py, when a buffer or an attribute changes its
// meaning, and keep serving the old targets as released.h does. New names need no new version.
constexpr int kInterfaceVersion = 4;

struct Target {
  void (*run)(Device&, Call&);
  // If it needs scratch. It gets a call whose buffers have only their names and batch axes.
  int64_t (*scratch_bytes)(Call&) = nullptr;
  // For a forward target: gives the rows of its table, and returns the job.
  Job (*describe)(Call&, const std::function<void(const Table::Row&)>&) = nullptr;
};

extern const Target kRenderForward, kRenderBackward, kProjectForward, kProjectBackward,
    kRasterizeForward, kRasterizeBackward, kAdditiveForward, kAdditiveBackward, kRenderTangent,
    kProjectTangent, kRasterizeTangent, kAdditiveTangent, kContributionsForward, kPickForward,
    kSsim, kBlur, kAdam;

struct NamedTarget {
  const char* name;
  const Target* target;
};

constexpr NamedTarget kTargets[] = {
    {"render_forward", &kRenderForward},
    {"render_backward", &kRenderBackward},
    {"project_forward", &kProjectForward},
    {"project_backward", &kProjectBackward},
    {"rasterize_forward", &kRasterizeForward},
    {"rasterize_backward", &kRasterizeBackward},
    {"additive_forward", &kAdditiveForward},
    {"additive_backward", &kAdditiveBackward},
    {"render_tangent", &kRenderTangent},
    {"project_tangent", &kProjectTangent},
    {"rasterize_tangent", &kRasterizeTangent},
    {"additive_tangent", &kAdditiveTangent},
    {"contributions_forward", &kContributionsForward},
    {"pick_forward", &kPickForward},
    {"ssim", &kSsim},
    {"adam", &kAdam},
};

}  // namespace jax_splat
