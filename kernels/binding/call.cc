#include "binding/call.h"

#include <stdexcept>

#include "common/plan.h"

namespace jax_splat {

Call::Call(ffi::RemainingArgs operands, ffi::RemainingRets results, ffi::Dictionary attributes)
    : attributes_(attributes), batch_rank_(attribute<int64_t>("batch_rank")) {
  const auto result_at = [&](size_t i) -> std::optional<ffi::AnyBuffer> {
    if (i >= results.size()) return std::nullopt;
    return **results.get<ffi::AnyBuffer>(i);
  };
  collect(operands_, "operands", [&](size_t i) -> std::optional<ffi::AnyBuffer> {
    if (i >= operands.size()) return std::nullopt;
    return *operands.get<ffi::AnyBuffer>(i);
  });
  collect(results_, "results", result_at);
  scratch_ = result_at(__builtin_popcountll(attribute<int64_t>("results")));
  find_batch();

  const auto bounded = [&](std::string_view name, int64_t low, int64_t high) {
    const int64_t value = attribute<int64_t>(name);
    if (value < low || value > high) refuse(name, "is out of range");
    return static_cast<int32_t>(value);
  };
  job_.count = bounded("count", 0, kMaxCapacity);
  job_.capacity = bounded("capacity", job_.count, kMaxCapacity);
  job_.channels = bounded("channels", 1, INT32_MAX);
  job_.size = {bounded("width", 1, kMaxSide), bounded("height", 1, kMaxSide)};
  job_.corners = take<const int32_t>(Side::kOperand, "window", 2);
  job_.set_window({bounded("window_width", 1, kMaxSide), bounded("window_height", 1, kMaxSide)},
                  static_cast<bool>(job_.corners));
  job_.options = {attribute<float>("near"),
                  attribute<float>("far"),
                  attribute<float>("blur"),
                  attribute<float>("max_alpha"),
                  static_cast<Lens>(bounded("lens", 0, 2)),
                  static_cast<Depth>(bounded("depth", 0, 3)),
                  attribute<bool>("antialias"),
                  attribute<bool>("normal")};
  job_.is_deterministic = attribute<bool>("deterministic");
}

Floats Call::take_floats(Side side, std::string_view name, int64_t numbers) {
  const Buffers& buffers = buffers_on(side);
  const std::optional<ffi::AnyBuffer>& buffer = buffers.items[buffers.taken];
  const ffi::DataType type = buffer ? buffer->element_type() : ffi::DataType::F32;
  const Precision precision = type == ffi::DataType::F16    ? Precision::kFloat16
                              : type == ffi::DataType::BF16 ? Precision::kBfloat16
                                                            : Precision::kFloat32;
  return {take<char>(side, name, numbers * bytes_per_number(precision)), precision};
}

void* Call::scratch(int64_t bytes) const {
  if (bytes == 0) return nullptr;
  if (!scratch_ || static_cast<int64_t>(scratch_->size_bytes()) < bytes) {
    refuse("scratch", "is smaller than " + std::to_string(bytes) + " bytes");
  }
  return scratch_->untyped_data();
}

void Call::refuse(std::string_view name, const std::string& problem) {
  throw std::invalid_argument(std::string(name) + " " + problem +
                              ". The Python package and its kernels disagree: reinstall it.");
}

template <class Get>
void Call::collect(Buffers& buffers, std::string_view attribute_name, Get get) {
  const int64_t present = attribute<int64_t>(attribute_name);
  size_t position = 0;
  for (int slot = 0; slot < kMaxBuffers; ++slot) {
    if (!(present >> slot & 1)) continue;
    const auto& buffer = buffers.items[slot] = get(position++);
    if (!buffer || static_cast<int64_t>(buffer->dimensions().size()) < batch_rank_) {
      refuse(attribute_name, "lack a buffer or a batch axis");
    }
  }
}

// Axes of size 1 everywhere are left out.
void Call::find_batch() {
  Batch& batch = job_.batch;
  for (int64_t dimension = batch_rank_ - 1; dimension >= 0; --dimension) {
    int64_t size = 1;
    for (const Buffers* buffers : {&operands_, &results_}) {
      for (const auto& buffer : buffers->items) {
        if (buffer) size = greater(size, buffer->dimensions()[dimension]);
      }
    }
    if (size == 1) continue;
    if (batch.rank == kMaxBatchRank) refuse("the batch", "has too many axes");
    dimension_of_axis_[batch.rank] = dimension;
    batch.sizes[batch.rank++] = size;
  }
  job_.views = batch.views();
}

Batched<char> Call::next(Side side, std::string_view name, int64_t item_bytes) {
  Buffers& buffers = buffers_on(side);
  const std::optional<ffi::AnyBuffer>& buffer = buffers.items[buffers.taken++];
  if (!buffer) return {};
  Axes axes = 0;
  for (int axis = 0; axis < job_.batch.rank; ++axis) {
    if (buffer->dimensions()[dimension_of_axis_[axis]] != 1) axes |= 1u << axis;
  }
  const int64_t bytes = job_.batch.count(axes) * item_bytes;
  if (static_cast<int64_t>(buffer->size_bytes()) != bytes) {
    refuse(name, "does not have " + std::to_string(bytes) + " bytes");
  }
  if (bytes == 0) return {};
  return {static_cast<char*>(buffer->untyped_data()), item_bytes, axes};
}

}  // namespace jax_splat
