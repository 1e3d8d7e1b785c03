// The CPU module. It is always built, so it also carries the pre-pass.
#include "binding/module.h"

#include "common/plan.h"
#include "cpu/blend_patch.h"
#include "cpu/device.h"

namespace jax_splat {
namespace {

struct Cpu {
  using Context = ffi::ThreadPool;
  using Value = ffi::ThreadPool;
  static constexpr bool kCapturable = false;

  static Device device(ffi::ThreadPool& pool) { return {&pool}; }
};

// `height` and `width` are those of the outputs. See jax_splat/_plan.py.
nanobind::dict plan(uint32_t count, int32_t height, int32_t width, int32_t channels, bool normal,
                    bool has_window, int64_t requested_capacity, int64_t group_bytes,
                    uint32_t views, int64_t color_items, int32_t depth, bool is_probed,
                    bool is_deterministic) {
  Job job{};
  job.views = views;
  job.count = count;
  job.channels = channels;
  job.options.normal = normal;
  job.options.depth = static_cast<Depth>(depth);
  job.is_deterministic = is_deterministic;
  job.set_window({width, height}, has_window);
  job.capacity = choose_capacity(job, requested_capacity);
  nanobind::dict sizes;
  sizes["capacity"] = job.capacity;
  sizes["drawing"] = drawing_bytes_per_view(job);
  sizes["forward"] = forward_scratch_bytes(job, true);
  sizes["backward"] = backward_scratch_bytes(job, {job.is_wide() ? color_items : 0, 0, is_probed});
  sizes["project_backward"] = camera_parts_bytes(job);
  job.views = views_per_group(job, group_bytes);
  sizes["forward_alone"] = forward_scratch_bytes(job, false);
  return sizes;
}

}  // namespace
}  // namespace jax_splat

NB_MODULE(_jax_splat_cpu, module) {
  using namespace jax_splat;
  export_handlers<Cpu>(module);
  module.def("plan", plan);
  module.def("supported_lanes", [] {
    nanobind::list widths;
    for (const int* width = supported_lanes(); *width; ++width) widths.append(*width);
    return widths;
  });
  module.def("use_lanes", [](int lanes) {
    if (!use_lanes(lanes)) throw nanobind::value_error("pass one of supported_lanes()");
  });
}
