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
