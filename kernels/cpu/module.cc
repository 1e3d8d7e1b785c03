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

nanobind::dict plan(uint32_t count, int32_t height, int32_t width, uint32_t views,
                    int64_t requested_capacity) {
  Job job{};
  job.views = views;
  job.count = count;
  job.size = {width, height};
  job.capacity = choose_capacity(count, job.size, requested_capacity);
  nanobind::dict sizes;
  sizes["capacity"] = job.capacity;
  sizes["residual_bytes_per_view"] = drawing_bytes_per_view(job);
  sizes["forward_scratch_bytes"] = bytes_of(lay_out_sort_scratch, job);
  sizes["backward_scratch_bytes"] = bytes_of(lay_out_moments, job);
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
