#include "binding/table.h"

#include <iterator>

#include "binding/plan.h"

namespace jax_splat {

BatchedCall::BatchedCall(Call& call, int32_t footprint) : call_(call) {
  find_batch();
  const auto side = [&](const char* name) { return call.attribute(name, 1, kMaxSide); };
  job.count = call.attribute("count", 0, kMaxCapacity);
  job.channels = call.attribute("channels", 1, INT32_MAX);
  job.coefficients = call.attribute("coefficients", 0, 16);
  job.parts = call.attribute("parts", 0, INT32_MAX);
  job.picks = call.attribute("picks", 0, INT32_MAX);
  job.size = {side("width"), side("height")};
  job.set_window({side("window_width"), side("window_height")}, call.find("window"));
  job.capacity = choose_capacity(job, call.attribute("capacity"));
  job.has_image = call.find("image");
  job.is_slice = call.is_slice();
  job.is_deterministic = call.attribute("deterministic");

  Options& options = job.options;
  options.near = call.attribute("near");
  options.far = call.attribute("far");
  options.max_alpha = call.attribute("max_alpha");
  options.antialias = call.attribute("antialias");
  options.is_whitened = call.attribute("whitened");
  options.lens = call.attribute("lens", 0, Lenses::kSize - 1);
  options.wraps = call.attribute("wraps");
  options.drawing =
      static_cast<Drawing>(call.attribute("footprint", 0, std::size(kDrawingNames) - 1));
  options.footprint = options.is_traced() ? Footprints::index_of<Traced>()
                      : options.wraps     ? Footprints::index_of<Wrapped>()
                                          : footprint;
  options.distortions = call.attribute("distortions", 0, kMostDistortions);
  options.is_radial = call.attribute("radial");
  options.blur = options.is_traced() ? kTraceBlur : call.attribute("blur");
  Lenses::with(options.lens, [&](auto lens) {
    const bool is_plain = options.lens == Options::kPlainLens && !options.is_radial;
    options.has_rays = options.is_traced() && lens.kIsCentral && !is_plain;
  });
  options.has_variance = call.attribute("depth_variance");
  options.has_shutter = call.attribute("shutter");
  options.has_motion = job.parts > 0;
  options.depth = static_cast<Depth>(call.attribute("depth", 0, std::size(kDepthNames) - 1));
  Extras::for_each([&](auto output, int index) {
    options.extras |= call.attribute(output.kName, 0, 1) << index;
  });
}

Table BatchedCall::table(std::string_view prefix) {
  return {job, [this, prefix](const Table::Row& row) { return find(row, prefix); }};
}

// Axes of size 1 everywhere are left out.
void BatchedCall::find_batch() {
  Batch& batch = job.batch;
  for (int64_t dimension = call_.attribute("batch_rank") - 1; dimension >= 0; --dimension) {
    int64_t size = 1;
    for (const Buffer& buffer : call_) size = max(size, call_.size_of(buffer, dimension));
    if (size == 1) continue;
    if (batch.rank == kMaxBatchRank) Call::refuse("the batch", "has too many axes");
    dimension_of_axis_[batch.rank] = dimension;
    batch.sizes[batch.rank++] = size;
  }
  job.views = batch.views();
}

Floats BatchedCall::find(const Table::Row& row, std::string_view prefix) {
  const Buffer* buffer = call_.find(row.name, prefix);
  if (!buffer) return {};
  Axes axes = 0;
  for (int axis = 0; axis < job.batch.rank; ++axis) {
    if (call_.size_of(*buffer, dimension_of_axis_[axis]) != 1) axes |= 1u << axis;
  }
  int64_t item_bytes = !row.type                              ? bytes_per_number(buffer->precision)
                       : row.type == std::string_view("bool") ? 1
                                                              : 4;
  for (const int64_t size : row.shape) item_bytes *= size;
  if (buffer->bytes != Buffer::kUnknown) {
    const int64_t items = job.batch.count(axes);
    if (row.roles & kResiduals) item_bytes = max(item_bytes, buffer->bytes / items);
    if (buffer->bytes != items * item_bytes)
      Call::refuse(buffer->name, "does not have " + std::to_string(items * item_bytes) + " bytes");
  }
  if (item_bytes == 0) return {};
  return {{buffer->data, item_bytes, axes}, buffer->precision};
}

}  // namespace jax_splat
