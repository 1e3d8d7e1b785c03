// Work that is the same for each row and needs no cooperation: from the public `Splats` to the
// records that blending reads, back again, and from sums to the gradient of wide colours.
#pragma once

#include "common/projecting_backward.h"

namespace jax_splat {

struct PackArguments {
  Job job;
  SplatArrays splats;
  Batched<int32_t> radii;
  ToDrawing sink;

  SPLAT_INLINE uint32_t groups() const { return job.views; }
  SPLAT_INLINE int64_t rows() const { return job.count; }

  SPLAT_INLINE void operator()(uint32_t group, int64_t row) const {
    const Batch& batch = job.batch;
    const uint32_t view = job.first_view + group;
    const int32_t* radius = radii.at(batch, view) + 2 * row;
    Projection p{Fate::kCulled};
    Vec3 color{};
    if (radius[0] > 0 && radius[1] > 0) {
      p.mean = load<Vec2>(splats.means, batch, view, row);
      p.whitening = whiten(load<Symmetric2>(splats.conics, batch, view, row));
      p.opacity = load<float>(splats.opacities, batch, view, row);
      p.depth = load<float>(splats.depths, batch, view, row);
      p.slope = transposed_times(inverse(p.whitening), load<Vec2>(splats.slopes, batch, view, row));
      p.normal = load<Vec3>(splats.normals, batch, view, row);
      if (!job.is_wide()) color = load<Vec3>(splats.colors, batch, view, row);
      const bool is_valid =
          is_finite(p.mean) & is_finite(p.whitening) & is_finite(p.opacity) & is_finite(p.depth) &
          is_finite(p.slope) & is_finite(p.normal) & is_finite(color) &
          (!job.is_wide() || is_row_finite(splats.colors, batch, view, row, job.channels));
      p.fate = !is_valid ? Fate::kInvalid : p.opacity > kMinAlpha ? Fate::kVisible : Fate::kCulled;
    }
    sink.store(job, job.options, view, row, p, color);
  }
};

// Every array in `d_splats` is full on the `kept` axes and is summed over the others.
struct UnpackArguments {
  Job job;
  Drawing drawing;
  FromMoments source;
  Axes kept;
  SplatArrays d_splats;

  SPLAT_INLINE uint32_t groups() const { return job.batch.count(kept); }
  SPLAT_INLINE int64_t rows() const { return job.count; }

  SPLAT_INLINE void operator()(uint32_t group, int64_t row) const {
    const Batch& batch = job.batch;
    const Axes summed = batch.others(kept);
    const uint32_t first_view = batch.view_of(group, kept), members = batch.count(summed);
    Vec2 d_mean{}, d_slope{};
    Vec3 d_conic{}, d_color{}, d_normal{};
    float d_opacity = 0, d_depth = 0;
    for (uint32_t member = 0; member < members; ++member) {
      const uint32_t view = first_view + batch.view_of(member, summed);
      const FromMoments::Row sums = source.load(batch, job.options, view, row);
      if (!sums.matters()) continue;
      const Record record = drawing.records.at(batch, view)[row];
      const Whitening whitening = (1 / kExponentScale) * record.splat.whitening;
      const ProjectionGradient d = sums.gradient_of(record);
      d_mean = d_mean + d.mean;
      d_conic = d_conic + same_bits<Vec3>(whiten_backward(whitening, d.shape));
      d_opacity += d.log_opacity * exp2f(-record.splat.log2_opacity);
      d_color = d_color + sums.color();
      d_depth += d.depth;
      d_slope = d_slope + inverse(whitening) * d.slope;
      d_normal = d_normal + d.normal;
    }
    store(d_splats.means, batch, first_view, row, d_mean);
    store(d_splats.conics, batch, first_view, row, d_conic);
    store(d_splats.opacities, batch, first_view, row, d_opacity);
    store(d_splats.colors, batch, first_view, row, d_color);
    store(d_splats.depths, batch, first_view, row, d_depth);
    store(d_splats.slopes, batch, first_view, row, d_slope);
    store(d_splats.normals, batch, first_view, row, d_normal);
  }
};

// A row here is one number of the gradient.
struct NarrowColorsArguments {
  Job job;
  Batched<Quad> sums;
  Floats d_colors;

  SPLAT_INLINE uint32_t groups() const { return job.batch.count(d_colors.axes); }
  SPLAT_INLINE int64_t rows() const { return int64_t{job.count} * job.channels; }

  SPLAT_INLINE void operator()(uint32_t group, int64_t number) const {
    const uint32_t view = job.batch.view_of(group, d_colors.axes);
    const int padding = -job.channels & 3;
    const int64_t padded = padding ? number + number / job.channels * padding : number;
    store(d_colors, job.batch, view, number, sums.at(job.batch, view)[padded / 4].at[padded % 4]);
  }
};

}  // namespace jax_splat
