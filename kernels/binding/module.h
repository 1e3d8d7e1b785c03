// What the CPU and CUDA modules both export: XLA FFI handlers under the same names.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdlib>
#include <exception>
#include <iterator>
#include <utility>

#include "binding/released.h"
#include "stages/stages.h"
#include "xla/ffi/api/ffi.h"

namespace jax_splat {

namespace ffi = xla::ffi;

template <class... Types>
std::optional<double> read_number(const ffi::Dictionary& attributes, std::string_view name) {
  std::optional<double> value;
  (void)((attributes.contains<Types>(name) && (value = *attributes.get<Types>(name))) || ...);
  return value;
}

// The names of one side's buffers, in order, with spaces between them. A call gives them in its
// attribute `side`, unless they are `fixed`: then that attribute, if any, has a bit for each.
class Names {
 public:
  Names(const ffi::Dictionary& attributes, std::string_view side, const char* fixed) {
    if (fixed) {
      text_ = fixed;
      bits_ = read_number<int64_t>(attributes, side).value_or(-1);
    } else if (attributes.contains<std::string_view>(side)) {
      text_ = *attributes.get<std::string_view>(side);
    }
  }

  // Empty after the last.
  std::string_view next() {
    while (!text_.empty()) {
      const std::string_view name = text_.substr(0, text_.find(' '));
      text_.remove_prefix(min(name.size() + 1, text_.size()));
      if (std::exchange(bits_, bits_ >> 1) & 1) return name;
    }
    return {};
  }

 private:
  std::string_view text_;
  int64_t bits_ = -1;
};

inline Buffer named(std::string_view name, const ffi::AnyBuffer& buffer) {
  const ffi::DataType type = buffer.element_type();
  return {name,
          static_cast<char*>(buffer.untyped_data()),
          static_cast<int64_t>(buffer.size_bytes()),
          buffer.dimensions().begin(),
          static_cast<int64_t>(buffer.dimensions().size()),
          type == ffi::DataType::F16    ? Precision::kFloat16
          : type == ffi::DataType::BF16 ? Precision::kBfloat16
                                        : Precision::kFloat32};
}

// `Platform` has the FFI `Context` tag, the `Value` that it decodes to, `device(value)`, and
// `kCapturable`, which is true if the handlers may be recorded into a command buffer.
template <class Platform>
struct Handler {
  const Target* target;
  const char *operand_names, *result_names;  // Null unless they are fixed.

  ffi::Error operator()(typename Platform::Value context, ffi::RemainingArgs operands,
                        ffi::RemainingRets results, ffi::Dictionary attributes) const {
    // XLA does not clear outputs. With JAX_SPLAT_POISON=1 they start as NaN, so that tests notice a
    // read of memory that nothing wrote.
    static const char* const poison = std::getenv("JAX_SPLAT_POISON");
    const bool is_poisoned = poison && std::string_view(poison) == "1" && target != &kAdam;
    try {
      auto device = Platform::device(context);
      Call call([&](std::string_view name) {
        return read_number<int64_t, float, bool, int32_t>(attributes, name);
      });
      Names names(attributes, "operands", operand_names);
      for (size_t i = 0; i < operands.size(); ++i)
        call.add(named(names.next(), *operands.get<ffi::AnyBuffer>(i)));
      names = Names(attributes, "results", result_names);
      for (size_t i = 0; i < results.size(); ++i) {
        const Buffer result = named(names.next(), **results.get<ffi::AnyBuffer>(i));
        if (is_poisoned) fill(device, result.data, 0xFF, result.bytes);
        result.name.empty() ? void(call.scratch = result) : call.add(result);
      }
      target->run(device, call);
      return ffi::Error::Success();
    } catch (const std::exception& error) {
      return ffi::Error::Internal(std::string("jax-splat: ") + error.what());
    }
  }

  const ffi::Ffi* bind() const {
    auto binding =
        ffi::Ffi::Bind().Ctx<typename Platform::Context>().RemainingArgs().RemainingRets().Attrs();
    return Platform::kCapturable ? binding.To(*this, {ffi::Traits::kCmdBufferCompatible}).release()
                                 : binding.To(*this).release();
  }
};

// XLA takes a bare function, so each target needs one of its own.
template <class Platform, size_t kIndex>
void export_handler(nanobind::dict& handlers) {
  static const ffi::Ffi* bound;
  std::string name = "jax_splat_";
  if constexpr (kIndex < std::size(kTargets)) {
    name += kTargets[kIndex].name + ("_v" + std::to_string(kInterfaceVersion));
    bound = Handler<Platform>{kTargets[kIndex].target}.bind();
  } else {
    constexpr ReleasedTarget old = kReleasedTargets[kIndex - std::size(kTargets)];
    name += old.name;
    bound = Handler<Platform>{old.target, old.operands, old.results}.bind();
  }
  XLA_FFI_Handler* function = [](XLA_FFI_CallFrame* frame) { return bound->Call(frame); };
  handlers[name.c_str()] = nanobind::capsule(reinterpret_cast<void*>(function));
  if constexpr (kIndex + 1 < std::size(kTargets) + std::size(kReleasedTargets))
    export_handler<Platform, kIndex + 1>(handlers);
}

template <class Platform>
void export_handlers(nanobind::module_& module) {
  nanobind::dict handlers;
  export_handler<Platform, 0>(handlers);
  module.attr("handlers") = handlers;
  module.attr("interface_version") = kInterfaceVersion;
}

}  // namespace jax_splat
