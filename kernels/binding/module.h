// What the CPU and CUDA modules both export: XLA FFI handlers under the same names.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdlib>
#include <exception>

#include "binding/operations.h"

namespace jax_splat {

// Raise it, here and in jax_splat/_ffi/native.py, whenever buffers or attributes change.
constexpr int kInterfaceVersion = 3;

// XLA does not clear outputs. With JAX_SPLAT_POISON=1 they start as NaN, so that tests notice a
// read of memory that nothing wrote.
inline void poison_if_asked(Device& device, ffi::RemainingRets results) {
  static const char* const setting = std::getenv("JAX_SPLAT_POISON");
  if (!setting || std::string_view(setting) != "1") return;
  for (size_t i = 0; i < results.size(); ++i) {
    const ffi::AnyBuffer buffer = **results.get<ffi::AnyBuffer>(i);
    fill(device, buffer.untyped_data(), 0xFF, buffer.size_bytes());
  }
}

template <void (*operation)(Device&, Call&)>
void with_call(Device& device, ffi::RemainingArgs operands, ffi::RemainingRets results,
               ffi::Dictionary attributes) {
  Call call(operands, results, attributes);
  poison_if_asked(device, results);
  operation(device, call);
}

// `Platform` has the FFI `Context` tag, the `Value` that it decodes to, `device(value)`, and
// `kCapturable`, which is true if the handlers may be recorded into a command buffer.
template <class Platform,
          void (*operation)(Device&, ffi::RemainingArgs, ffi::RemainingRets, ffi::Dictionary)>
XLA_FFI_Error* handler(XLA_FFI_CallFrame* frame) {
  static const auto run = [](typename Platform::Value context, ffi::RemainingArgs operands,
                             ffi::RemainingRets results, ffi::Dictionary attributes) {
    try {
      auto device = Platform::device(context);
      operation(device, operands, results, attributes);
      return ffi::Error::Success();
    } catch (const std::exception& error) {
      return ffi::Error::Internal(std::string("jax-splat: ") + error.what());
    }
  };
  static const auto* const bound = [] {
    auto binding =
        ffi::Ffi::Bind().Ctx<typename Platform::Context>().RemainingArgs().RemainingRets().Attrs();
    return Platform::kCapturable ? binding.To(run, {ffi::Traits::kCmdBufferCompatible}).release()
                                 : binding.To(run).release();
  }();
  return bound->Call(frame);
}

template <class Platform>
void export_handlers(nanobind::module_& module) {
  nanobind::dict handlers;
  const auto add = [&](const char* name, XLA_FFI_Handler* function) {
    handlers[name] = nanobind::capsule(reinterpret_cast<void*>(function));
  };
  add("jax_splat_render_forward", handler<Platform, with_call<render_forward>>);
  add("jax_splat_render_backward", handler<Platform, with_call<render_backward>>);
  add("jax_splat_project_forward", handler<Platform, with_call<project_forward>>);
  add("jax_splat_project_backward", handler<Platform, with_call<project_backward>>);
  add("jax_splat_rasterize_forward", handler<Platform, with_call<rasterize_forward>>);
  add("jax_splat_rasterize_backward", handler<Platform, with_call<rasterize_backward>>);
  add("jax_splat_additive_forward", handler<Platform, with_call<additive_forward>>);
  add("jax_splat_additive_backward", handler<Platform, with_call<additive_backward>>);
  add("jax_splat_adam", handler<Platform, adam>);
  add("jax_splat_blur", handler<Platform, blur_planes>);
  module.attr("handlers") = handlers;
  module.attr("interface_version") = kInterfaceVersion;
}

}  // namespace jax_splat
