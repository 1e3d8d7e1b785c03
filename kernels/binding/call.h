// One custom call's buffers and attributes, checked and given types.
#pragma once

#include <string>
#include <string_view>

#include "common/arrays.h"
#include "xla/ffi/api/ffi.h"

namespace jax_splat {

namespace ffi = xla::ffi;

// Handlers take buffers in a fixed order. The attributes `operands` and `results` have a bit for
// each one, clear where Python left it out. Scratch is the last result and has no batch axes.
// Whatever does not fit throws std::invalid_argument.
// The first operand is always the window's corner, which goes into the job.
class Call {
 public:
  Call(ffi::RemainingArgs operands, ffi::RemainingRets results, ffi::Dictionary attributes);

  const Job& job() const { return job_; }

  template <class T>
  T attribute(std::string_view name) const {
    const ffi::ErrorOr<T> value = attributes_.get<T>(name);
    if (!value.has_value()) refuse(name, "is missing");
    return *value;
  }

  enum class Side { kOperand, kResult };

  // `elements` is the size of one item of the batch.
  template <class T>
  Batched<T> take(Side side, std::string_view name, int64_t elements) {
    const Batched<char> found = next(side, name, elements * sizeof(T));
    return {reinterpret_cast<T*>(found.data), elements, found.axes};
  }

  Floats take_floats(Side side, std::string_view name, int64_t numbers);

  void* scratch(int64_t bytes) const;

 private:
  static constexpr int kMaxBuffers = 32;

  struct Buffers {
    std::optional<ffi::AnyBuffer> items[kMaxBuffers];
    int taken = 0;
  };

  [[noreturn]] static void refuse(std::string_view name, const std::string& problem);
  template <class Get>
  void collect(Buffers& buffers, std::string_view attribute_name, Get get);
  void find_batch();
  Buffers& buffers_on(Side side) { return side == Side::kOperand ? operands_ : results_; }
  Batched<char> next(Side side, std::string_view name, int64_t item_bytes);

  ffi::Dictionary attributes_;
  Buffers operands_, results_;
  std::optional<ffi::AnyBuffer> scratch_;
  int64_t batch_rank_;
  int64_t dimension_of_axis_[kMaxBatchRank];
  Job job_{};
};

}  // namespace jax_splat
