// The CUDA module.
#include "binding/module.h"

#include "cuda/device.h"

namespace jax_splat {
namespace {

struct Cuda {
  using Context = ffi::PlatformStream<cudaStream_t>;
  using Value = cudaStream_t;
  // Handlers only launch kernels and clear memory, with sizes that follow from shapes.
  static constexpr bool kCapturable = true;

  static Device device(cudaStream_t stream) { return {stream}; }
};

}  // namespace
}  // namespace jax_splat

NB_MODULE(_jax_splat_cuda, module) {
  jax_splat::export_handlers<jax_splat::Cuda>(module);
  module.attr("architectures") = SPLAT_ARCHITECTURES;
}
