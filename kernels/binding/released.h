// The targets of earlier releases, which exported functions still call. Never change them.
//
// A call of version 3 does not name its buffers. Its attributes `operands` and `results` have a bit
// for each name below, which is clear where that buffer is left out.
#pragma once

#include "binding/targets.h"

namespace jax_splat {

struct ReleasedTarget {
  const char* name;
  const Target* target;
  const char *operands, *results;
};

#define SCENE(d)                                                                    \
  d "means " d "log_scales " d "quats " d "opacity_logits " d "colors " d "rest " d \
    "camera_from_world " d "focal " d "center "
#define SPLATS(d)                                                                 \
  d "splats.means " d "splats.conics " d "splats.opacities " d "splats.colors " d \
    "splats.depths " d "splats.depth_slopes " d "splats.normals " d "splats.radii "
#define FLAT(d) d "sigmas " d "coords " d "colors " d "dmax "
#define OTHERS(d) d "background " d "probe.means " d "probe.absolute_means " d "probe.radii "
#define PICTURE(d) d "image " d "alpha " d "depth " d "normal "
#define DRAWN PICTURE("") "stats.visible stats.invalid stats.wanted_capacity residuals"
#define BLENDED PICTURE("") "residuals " PICTURE("d_")

// clang-format off
constexpr ReleasedTarget kReleasedTargets[] = {
    {"render_forward_v3", &kRenderForward, "window " SCENE("") OTHERS(""), DRAWN},
    {"render_backward_v3", &kRenderBackward, "window " SCENE("") BLENDED,
     "d_window " SCENE("d_") OTHERS("d_")},
    {"project_forward_v3", &kProjectForward, "window " SCENE(""), SPLATS("") "splats.invalid"},
    {"project_backward_v3", &kProjectBackward, "window " SCENE("") "splats.radii " SPLATS("d_"),
     "d_window " SCENE("d_")},
    {"rasterize_forward_v3", &kRasterizeForward, "window " SPLATS("") OTHERS(""), DRAWN},
    {"rasterize_backward_v3", &kRasterizeBackward, "window splats.colors " BLENDED,
     "d_window " SPLATS("d_") OTHERS("d_")},
    {"additive_forward_v3", &kAdditiveForward, "window " FLAT(""), DRAWN},
    {"additive_backward_v3", &kAdditiveBackward, "window " FLAT("") PICTURE("d_"),
     "d_window " FLAT("d_")},
    {"blur_v3", &kBlur, "planes", "blurred"},
    {"adam_v3", &kAdam, "values firsts seconds gradient is_used step",
     "new_values new_firsts new_seconds"},
};
// clang-format on

#undef SCENE
#undef SPLATS
#undef FLAT
#undef OTHERS
#undef PICTURE
#undef DRAWN
#undef BLENDED

}  // namespace jax_splat
