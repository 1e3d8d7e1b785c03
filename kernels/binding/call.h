// One custom call: its attributes and its buffers, each found by name.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "math/precision.h"

namespace jax_splat {

struct Buffer {
  static constexpr int64_t kUnknown = -1;  // The size of a buffer that is only being planned.

  std::string_view name;
  char* data;
  int64_t bytes;
  const int64_t* shape;
  int64_t rank;
  Precision precision;  // If it holds floats.
};

// Whatever does not fit throws std::invalid_argument.
class Call {
 public:
  static constexpr int kMaxBuffers = 64;

  using Attributes = std::function<std::optional<double>(std::string_view name)>;

  explicit Call(Attributes attributes) : attributes_(std::move(attributes)) {}

  // One that is missing is 0, so a new attribute must leave old calls as they were at 0.
  double attribute(std::string_view name) const { return attributes_(name).value_or(0); }
  int32_t attribute(std::string_view name, int64_t low, int64_t high) const;

  void add(const Buffer& buffer);
  const Buffer* begin() const { return buffers_; }
  const Buffer* end() const { return buffers_ + count_; }

  // Null if the call has no buffer of that name. A gradient's name has the prefix "d_".
  const Buffer* find(std::string_view name, std::string_view prefix = "");
  const Buffer& operator[](std::string_view name);

  // The size of a batch axis in one of the buffers.
  int64_t size_of(const Buffer& buffer, int64_t dimension) const;

  // The size of the outermost batch axis, if no gradient is summed along it, or else 1.
  int64_t independent_length() const;
  // The call for a part of that length.
  Call slice(int64_t first, int64_t length) const;

  bool is_slice() const { return sliced_dimension_ >= 0; }

  // So that no buffer is silently ignored.
  void check_all_found() const;

  // A result that has no batch axes and that nothing reads. It may be larger than is needed.
  Buffer scratch{};
  void* take_scratch(int64_t bytes) const;

  [[noreturn]] static void refuse(std::string_view name, const std::string& problem);

 private:
  // The first batch dimension that is longer than 1, and its size.
  std::pair<int64_t, int64_t> outermost() const;

  Attributes attributes_;
  int64_t sliced_dimension_ = -1, slice_length_ = 0;
  Buffer buffers_[kMaxBuffers];
  bool is_found_[kMaxBuffers] = {};
  int count_ = 0;
};

}  // namespace jax_splat
