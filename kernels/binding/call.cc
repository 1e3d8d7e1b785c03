#include "binding/call.h"

#include <stdexcept>

namespace jax_splat {

int32_t Call::attribute(std::string_view name, int64_t low, int64_t high) const {
  const double value = attribute(name);
  if (value < low || value > high) refuse(name, "is out of range");
  return static_cast<int32_t>(value);
}

void Call::add(const Buffer& buffer) {
  if (count_ == kMaxBuffers)
    refuse("the call", "has more than " + std::to_string(kMaxBuffers) + " buffers");
  buffers_[count_++] = buffer;
}

const Buffer* Call::find(std::string_view name, std::string_view prefix) {
  for (int i = 0; i < count_; ++i) {
    const std::string_view own = buffers_[i].name;
    if (own.size() == prefix.size() + name.size() && own.substr(prefix.size()) == name &&
        own.substr(0, prefix.size()) == prefix) {
      is_found_[i] = true;
      return buffers_ + i;
    }
  }
  return nullptr;
}

const Buffer& Call::operator[](std::string_view name) {
  const Buffer* buffer = find(name);
  if (!buffer) refuse(name, "is missing");
  return *buffer;
}

int64_t Call::size_of(const Buffer& buffer, int64_t dimension) const {
  if (buffer.rank <= dimension) refuse(buffer.name, "lacks a batch axis");
  const int64_t size = buffer.shape[dimension];
  return dimension == sliced_dimension_ && size > 1 ? slice_length_ : size;
}

std::pair<int64_t, int64_t> Call::outermost() const {
  for (int64_t dimension = 0, rank = attribute("batch_rank"); dimension < rank; ++dimension) {
    for (const Buffer& buffer : *this) {
      if (size_of(buffer, dimension) > 1) return {dimension, size_of(buffer, dimension)};
    }
  }
  return {-1, 1};
}

int64_t Call::independent_length() const {
  const auto [dimension, size] = outermost();
  for (const Buffer& buffer : *this) {
    if (size > 1 && buffer.name.substr(0, 2) == "d_" && size_of(buffer, dimension) == 1) return 1;
  }
  return size;
}

Call Call::slice(int64_t first, int64_t length) const {
  Call part = *this;
  if (length == independent_length()) return part;
  const auto [dimension, size] = outermost();
  part.sliced_dimension_ = dimension, part.slice_length_ = length;
  for (int i = 0; i < count_; ++i) {
    Buffer& buffer = part.buffers_[i];
    if (size_of(buffer, dimension) == 1 || buffer.bytes == Buffer::kUnknown) continue;
    buffer.data += buffer.bytes / size * first;
    buffer.bytes = buffer.bytes / size * length;
  }
  return part;
}

void Call::check_all_found() const {
  for (int i = 0; i < count_; ++i) {
    if (!is_found_[i]) refuse(buffers_[i].name, "is no buffer of this operation");
  }
}

void* Call::take_scratch(int64_t bytes) const {
  if (scratch.bytes < bytes)
    refuse("scratch", "is smaller than " + std::to_string(bytes) + " bytes");
  return scratch.data;
}

void Call::refuse(std::string_view name, const std::string& problem) {
  throw std::invalid_argument(std::string(name) + " " + problem +
                              ". The Python package and its kernels disagree: reinstall it.");
}

}  // namespace jax_splat
