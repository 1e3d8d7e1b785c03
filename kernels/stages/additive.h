// What the stages of `render_additive` are given, and their work on one row.
#pragma once

#include "stages/blending.h"
#include "stages/projecting.h"

namespace jax_splat {

// Also serves for their gradients.
struct AdditiveArrays {
  Floats sigmas, coords, colors;

  template <class Visit>
  void for_each(Visit visit) {
    for (Floats* array : {&sigmas, &coords, &colors}) visit(*array);
  }
};

struct AdditiveScene {
  AdditiveArrays arrays;
  Batched<float> dmax;
  PixelAxes pixel_axes;

  struct Row {
    Gaussian2D gaussian;
    AdditiveRecord record;  // A bad row has an empty box.
  };

  // Apart from `load_row`, since it need not be asked again for each pass.
  SPLAT_INLINE bool has_bad_wide_colors(const Job& job, uint32_t view, int64_t row) const {
    return job.is_wide() && !is_row_finite(arrays.colors, job.batch, view, row, job.channels);
  }

  SPLAT_INLINE Row load_row(const Job& job, uint32_t view, int64_t row) const {
    const Batch& batch = job.batch;
    const Fetched<Vec3> shape(arrays.sigmas, batch, view, row);
    const Fetched<Vec2> center(arrays.coords, batch, view, row);
    const Vec3 color = job.is_wide() ? Vec3{} : load<Vec3>(arrays.colors, batch, view, row);
    Row loaded{{shape.get(), center.get()}, {}};
    if (!loaded.gaussian.is_valid() || !is_finite(color)) return loaded;
    const Viewport viewport = job.viewport(view);
    const Corner origin = viewport.origin;
    const Box drawn = viewport.drawn;
    loaded.record = make_record(loaded.gaussian, pixel_axes, *dmax.at(batch, view),
                                {origin.left + drawn.left, origin.left + drawn.right},
                                {origin.top + drawn.top, origin.top + drawn.bottom});
    loaded.record.color = color;
    return loaded;
  }
};

// Work for `for_each_row`. A row's index is its depth, which fixes the order of every sum.
struct AdditivePackArguments {
  Job job;
  AdditiveScene scene;
  ToRecords sink;

  SPLAT_INLINE uint32_t groups() const { return job.views; }
  SPLAT_INLINE int64_t rows() const { return job.count; }

  SPLAT_INLINE void operator()(uint32_t group, int64_t row) const {
    const uint32_t view = job.first_view + group;
    const AdditiveRecord record = scene.load_row(job, view, row).record;
    Box box = scene.has_bad_wide_colors(job, view, row) ? Box{} : record.box;
    if (!box.is_empty()) {
      const Corner origin = job.viewport(view).origin;
      box.left -= origin.left, box.right -= origin.left;
      box.top -= origin.top, box.bottom -= origin.top;
      sink.binned.records[view][row] = bit_cast<Record>(record);
      sink.depth_keys[view][row] = row;
    }
    sink.boxes[view][row] = box;
  }
};

// One Gaussian's pixels in one view, and its colours in the channels at hand.
template <int kColors>
struct alignas(16) BoxedSplat {
  CenteredSplat shape;  // Relative to the first pixel.
  int32_t first_pixel;  // Its index in the window.
  int32_t columns, rows;
  float colors[kColors];
};

// Every array in `d_arrays` is full on the `kept` axes and is summed over the others.
struct AdditiveBackwardArguments {
  Job job;
  AdditiveScene scene;
  Batched<float> d_image;
  Axes kept;
  AdditiveArrays d_arrays;

  // Writes one row's gradients. `gather(splat, cotangent, channels)` gives a splat's AdditiveSums.
  // It is called equally often for all rows, and for those past the end, so it may hold barriers.
  template <int kColors, class Gather>
  SPLAT_INLINE void run_row(uint32_t group, uint32_t row, Gather gather) const {
    const Batch& batch = job.batch;
    const Axes summed = batch.others(kept);
    const uint32_t first_view = batch.view_of(group, kept);
    const uint32_t members = d_image ? batch.count(summed) : 0;
    const bool has_row = row < job.count;
    const int32_t total = kColors == 3 ? 3 : job.channels;
    Gaussian2D d{};
    bool is_read = has_row;
    for (int32_t first = 0; first < total; first += kColors) {
      float d_colors[kColors] = {};
      for (uint32_t member = 0; member < members; ++member) {
        const uint32_t view = first_view + batch.view_of(member, summed);
        if (kColors != 3 && has_row && (first == 0 || members > 1))
          is_read = !scene.has_bad_wide_colors(job, view, row);
        const auto loaded = is_read ? scene.load_row(job, view, row) : AdditiveScene::Row{};
        const AdditiveSums<kColors, float> sums =
            gather(boxed_splat<kColors>(loaded.record, view, row, first), d_image.at(batch, view),
                   Channels{first, total});
        if (loaded.record.box.is_empty()) continue;
        const Gaussian2D more = make_record_backward(loaded.gaussian, sums);
        d = {d.shape + more.shape, d.center + more.center};
        SPLAT_UNROLL
        for (int c = 0; c < kColors; ++c) d_colors[c] += sums.at[sums.kFirstColor + c];
      }
      SPLAT_UNROLL
      for (int c = 0; c < kColors; ++c) {
        if (has_row && first + c < total)
          store(d_arrays.colors, batch, first_view, int64_t{row} * total + first + c, d_colors[c]);
      }
    }
    if (!has_row) return;
    store(d_arrays.sigmas, batch, first_view, row, d.shape);
    store(d_arrays.coords, batch, first_view, row, d.center);
  }

 private:
  template <int kColors>
  SPLAT_INLINE BoxedSplat<kColors> boxed_splat(const AdditiveRecord& record, uint32_t view,
                                               uint32_t row, int32_t first_channel) const {
    const Box box = record.box;
    if (box.is_empty()) return {};
    const Viewport viewport = job.viewport(view);
    const int32_t left = box.left - viewport.origin.left - viewport.window.left;
    const int32_t top = box.top - viewport.origin.top - viewport.window.top;
    BoxedSplat<kColors> splat{record.relative_to(box.left, box.top),
                              top * job.window.width + left,
                              box.right - box.left,
                              box.bottom - box.top,
                              {record.color.x, record.color.y, record.color.z}};
    if constexpr (kColors != 3) {
      const Floats& colors = scene.arrays.colors;
      load_channels<kColors>(colors.at(job.batch, view), colors.precision, row,
                             {first_channel, job.channels}, splat.colors);
    }
    return splat;
  }
};

}  // namespace jax_splat
