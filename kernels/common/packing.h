// From the public `Splats` to the records that blending reads, and back: one row's work.
#pragma once

#include "common/projecting.h"

namespace jax_splat {

struct PackArguments {
  Job job;
  SplatArrays<const float> splats;
  Batched<const int32_t> radii;
  ToDrawing sink;

  SPLAT_INLINE uint32_t groups() const { return job.views; }

  SPLAT_INLINE void operator()(uint32_t view, uint32_t row) const {
    const Batch& batch = job.batch;
    const int32_t* radius = radii.at(batch, view) + 2 * row;
    Projection p{Fate::kCulled};
    Vec3 color{};
    if (radius[0] > 0 && radius[1] > 0) {
      p.mean = row_of<Vec2>(splats.means, batch, view, row);
      p.whitening = whiten(row_of<Symmetric2>(splats.conics, batch, view, row));
      p.opacity = row_of<float>(splats.opacities, batch, view, row);
      p.depth = row_of<float>(splats.depths, batch, view, row);
      color = row_of<Vec3>(splats.colors, batch, view, row);
      const bool is_valid = is_finite(p.mean) & is_finite(p.whitening) & is_finite(p.opacity) &
                            is_finite(p.depth) & is_finite(color);
      p.fate = !is_valid ? Fate::kInvalid : p.opacity > kMinAlpha ? Fate::kVisible : Fate::kCulled;
    }
    sink.store(job, view, row, p, color);
  }
};

// Every array in `d_splats` is full on the `kept` axes and is summed over the others.
struct UnpackArguments {
  Job job;
  Drawing drawing;
  Batched<Moments> moments;
  Axes kept;
  SplatArrays<float> d_splats;

  SPLAT_INLINE uint32_t groups() const { return job.batch.count(kept); }

  SPLAT_INLINE void operator()(uint32_t group, uint32_t row) const {
    const Batch& batch = job.batch;
    const Axes summed = batch.others(kept);
    const uint32_t first_view = batch.view_of(group, kept), members = batch.count(summed);
    Vec2 d_mean{};
    Vec3 d_conic{}, d_color{};
    float d_opacity = 0;
    for (uint32_t member = 0; member < members; ++member) {
      const uint32_t view = first_view + batch.view_of(member, summed);
      const Moments m = moments[view][row];
      if (is_zero(m)) continue;
      const Splat splat = drawing.splats.at(batch, view)[row];
      const Whitening whitening = (1 / kExponentScale) * splat.whitening;
      const ProjectionGradient d = gradient_from(m, whitening);
      d_mean = d_mean + d.mean;
      d_conic = d_conic + same_bits<Vec3>(whiten_backward(whitening, d.shape));
      d_opacity += d.log_opacity * exp2f(-splat.log2_opacity);
      d_color = d_color + m.color.rgb;
    }
    store(d_splats.means, batch, first_view, row, d_mean);
    store(d_splats.conics, batch, first_view, row, d_conic);
    store(d_splats.opacities, batch, first_view, row, d_opacity);
    store(d_splats.colors, batch, first_view, row, d_color);
    store(d_splats.depths, batch, first_view, row, 0.0f);  // Depth only sets the order.
  }
};

}  // namespace jax_splat
