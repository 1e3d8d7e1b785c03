// From blending's sums to the gradient of a `Probe`: statistics of each Gaussian on the screen.
#pragma once

#include "common/projecting_backward.h"
#include "math/blend.h"

namespace jax_splat {

// Every array in `d_probe` is full on the `kept` axes and is summed over the others.
struct ProbeArguments {
  Job job;
  Drawing drawing;
  FromMoments source;
  Axes kept;
  ProbeArrays d_probe;

  SPLAT_INLINE uint32_t groups() const { return job.batch.count(kept); }
  SPLAT_INLINE int64_t rows() const { return job.count; }

  SPLAT_INLINE void operator()(uint32_t group, int64_t row) const {
    const Batch& batch = job.batch;
    const Axes summed = batch.others(kept);
    const uint32_t first_view = batch.view_of(group, kept), members = batch.count(summed);
    Vec2 d_mean{}, absolute{};
    float radius = 0;
    for (uint32_t member = 0; member < members; ++member) {
      const uint32_t view = first_view + batch.view_of(member, summed);
      const FromMoments::Row sums = source.load(batch, job.options, view, row);
      if (!sums.matters()) continue;
      const Record record = drawing.records.at(batch, view)[row];
      const Batched<Quad>& apart = source.sums.absolutes;
      const Vec2 own =
          apart ? Vec2{apart[view][row].at[0], apart[view][row].at[1]} : sums.moments.paint.slope;
      d_mean = d_mean + sums.gradient_of(record).mean;
      absolute = absolute + absolute_mean_gradient(own, record.splat.whitening);
      radius += larger_half_extent(record.splat);
    }
    store(d_probe.means, batch, first_view, row, d_mean);
    store(d_probe.absolute_means, batch, first_view, row, absolute);
    store(d_probe.radii, batch, first_view, row, radius);
  }
};

}  // namespace jax_splat
