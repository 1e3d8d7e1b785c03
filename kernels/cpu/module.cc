// The CPU module. It is always built, so it also carries the pre-pass.
#include "binding/module.h"

#include "binding/prepass.h"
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

}  // namespace
}  // namespace jax_splat

NB_MODULE(_jax_splat_cpu, module) {
  using namespace jax_splat;
  export_handlers<Cpu>(module);
  export_prepass(module);
  module.def("supported_lanes", [] {
    nanobind::list widths;
    for (const int* width = supported_lanes(); *width; ++width) widths.append(*width);
    return widths;
  });
  module.def("use_lanes", [](int lanes) {
    if (!use_lanes(lanes)) throw nanobind::value_error("pass one of supported_lanes()");
  });
}
