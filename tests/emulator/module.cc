// The CUDA stages as handlers for XLA's CPU platform.
#include "binding/module.h"

#include "cuda/device.h"

namespace jax_splat {
namespace {

struct Emulator {
  using Context = ffi::ThreadPool;
  using Value = ffi::ThreadPool;
  static constexpr bool kCapturable = false;

  static Device device(ffi::ThreadPool&) { return {}; }
};

}  // namespace
}  // namespace jax_splat

NB_MODULE(_jax_splat_emulator, module) { jax_splat::export_handlers<jax_splat::Emulator>(module); }
