// From blending's sums to the gradient of a `Probe`: statistics of each Gaussian on the screen.
#pragma once

#include "stages/packing.h"
#include "stages/pixel.h"

namespace jax_splat {

struct ProbeArguments : SumsOfRows {
  ProbeArrays d_probe;

  SPLAT_INLINE void operator()(uint32_t group, int64_t row) const {
    Vec2 d_mean{}, absolute{};
    float radius = 0, d_period = 0;
    for_each_view(
        group, row,
        [&](uint32_t view, const FromMoments::Row& sums, const Record& record) SPLAT_LAMBDA {
          const Batched<Quad>& apart = source.sums.absolutes;
          const Vec2 own = apart ? Vec2{apart[view][row].at[0], apart[view][row].at[1]}
                                 : sums.moments.values.slope;
          if (job.options.is_traced()) {
            const Trace trace = load_quads<Trace>(binned.traces.at(job.batch, view), row,
                                                  job.options.trace_quads());
            const Tracing::Gradient d =
                Tracing::gradient_from(sums.moments, sums.trace, trace, record.values.slope);
            d_mean = d_mean + d.mean + d.filter, absolute = absolute + own;
            d_period += 2 * sums.trace.filter_turns;
            radius += larger_half_extent({trace.mean, trace.whitening, record.splat.log2_opacity});
            return;
          }
          d_mean = d_mean + sums.gradient(record).mean;
          absolute = absolute + absolute_mean_gradient(own, record.splat.whitening);
          if (job.options.wraps)
            d_period += absolute_mean_gradient({apart[view][row].at[2]}, record.splat.whitening).x;
          radius += larger_half_extent(record.splat);
        });
    put(d_probe.means, group, row, d_mean);
    put(d_probe.absolute_means, group, row, absolute);
    put(d_probe.radii, group, row, radius);
    put(d_probe.periods, group, row, d_period);
  }
};

}  // namespace jax_splat
