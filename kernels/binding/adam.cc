// The order in which buffers are taken here is the order in jax_splat/_adam.py.
#include <stdexcept>

#include "binding/operations.h"

namespace jax_splat {

void adam(Device& device, ffi::RemainingArgs operands, ffi::RemainingRets results,
          ffi::Dictionary) {
  const auto require = [](bool holds) {
    if (!holds) throw std::invalid_argument("Adam's buffers do not match: reinstall jax-splat.");
  };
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

}  // namespace jax_splat
