// The trainer's calls, with buffers in the order of jax_splat/_ffi/adam.py and jax_splat/_ffi/blur.py.
#include <stdexcept>

#include "binding/operations.h"

namespace jax_splat {
namespace {

void require(bool holds) {
  if (!holds)
    throw std::invalid_argument("The Python package and its kernels disagree: reinstall it.");
}

}  // namespace

void adam(Device& device, ffi::RemainingArgs operands, ffi::RemainingRets results,
          ffi::Dictionary) {
  require(operands.size() == 6 && results.size() == 3);
  const auto operand = [&](size_t slot) { return *operands.get<ffi::AnyBuffer>(slot); };
  const int64_t rows = operand(4).size_bytes(), numbers = operand(0).element_count();
  if (numbers == 0) return;
  require(rows > 0 && numbers % rows == 0 && operand(5).size_bytes() == sizeof(AdamStep));

  float* arrays[4];
  for (size_t slot = 0; slot < 4; ++slot) {
    arrays[slot] = static_cast<float*>(operand(slot).untyped_data());
    require(operand(slot).size_bytes() == numbers * sizeof(float));
    require(slot == 3 || (*results.get<ffi::AnyBuffer>(slot))->untyped_data() == arrays[slot]);
  }
  for_each_row(device, AdamArguments{arrays[0], arrays[1], arrays[2], arrays[3],
                                     static_cast<const bool*>(operand(4).untyped_data()),
                                     static_cast<const AdamStep*>(operand(5).untyped_data()), rows,
                                     static_cast<uint32_t>(numbers / rows)});
}

void blur_planes(Device& device, ffi::RemainingArgs operands, ffi::RemainingRets results,
                 ffi::Dictionary attributes) {
  const auto channels = attributes.get<int32_t>("channels"),
             margin = attributes.get<int32_t>("margin");
  require(operands.size() == 1 && results.size() == 1 && channels.has_value() &&
          margin.has_value());
  const ffi::AnyBuffer input = *operands.get<ffi::AnyBuffer>(0),
                       output = **results.get<ffi::AnyBuffer>(0);
  const auto shape = input.dimensions();
  require(shape.size() >= 2 && input.element_type() == ffi::DataType::F32 &&
          input.element_count() > 0);
  const int64_t rows = shape[shape.size() - 2], columns = shape.back();
  const BlurArguments a{static_cast<const float*>(input.untyped_data()),
                        static_cast<float*>(output.untyped_data()),
                        static_cast<int64_t>(input.element_count()) / (rows * columns),
                        static_cast<int32_t>(rows),
                        static_cast<int32_t>(columns),
                        *channels,
                        *margin};
  require(a.channels <= kMaxBlurChannels &&
          output.size_bytes() == sizeof(float) * a.planes * a.output_rows() * a.output_columns());
  blur(device, a);
}

}  // namespace jax_splat
