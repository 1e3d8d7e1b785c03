// Work that is the same for each row and needs no cooperation: from the public `Splats` to the
// records that blending reads, back again, and from sums to the gradient of wide colours.
#pragma once

#include "stages/projecting_backward.h"

namespace jax_splat {

struct PackArguments {
  Job job;
  SplatArrays splats;
  Batched<int32_t> radii;
  ToRecords sink;

  SPLAT_INLINE uint32_t groups() const { return job.views; }
  SPLAT_INLINE int64_t rows() const { return job.count; }

  SPLAT_INLINE void operator()(uint32_t group, int64_t row) const {
    const Batch& batch = job.batch;
    const uint32_t view = job.first_view + group;
    const int32_t* radius = radii.at(batch, view) + 2 * row;
    Projection p{CullStatus::kCulled};
    Vec3 color{};
    if (radius[0] > 0 && radius[1] > 0) {
      const SplatRow splat = splats.load(job, view, row);
      p.mean = splat.mean, p.opacity = splat.opacity, p.depth = splat.depth,
      p.extras = splat.extras;
      p.whitening =
          job.options.is_whitened ? bit_cast<Whitening>(splat.conic) : whiten(splat.conic);
      p.slope = job.options.is_whitened ? splat.slope
                                        : transposed_times(inverse(p.whitening), splat.slope);
      color = splat.color;
      const bool is_valid =
          is_finite(p.mean) & is_finite(p.whitening) & is_finite(p.opacity) & is_finite(p.depth) &
          is_finite(p.slope) & is_finite(p.extras) & is_finite(color) &
          (!job.is_wide() || is_row_finite(splats.colors, batch, view, row, job.channels));
      p.status = !is_valid               ? CullStatus::kInvalid
                 : p.opacity > kMinAlpha ? CullStatus::kVisible
                                         : CullStatus::kCulled;
    }
    sink.store(job, job.options, view, row, p, color);
  }
};

// Work on the sums of each row, for gradients that are full on the `kept` axes and are summed over
// the others.
struct SumsOfRows {
  Job job;
  Binned binned;
  FromMoments source;
  Axes kept;

  SPLAT_INLINE uint32_t groups() const { return job.batch.count(kept); }
  SPLAT_INLINE int64_t rows() const { return job.count; }

  // Calls visit(view, sums, record) for each view of a group in which the row got a gradient.
  template <class Visit>
  SPLAT_INLINE void for_each_view(uint32_t group, int64_t row, Visit visit) const {
    const Batch& batch = job.batch;
    const Axes summed = batch.others(kept);
    const uint32_t first_view = batch.view_of(group, kept), members = batch.count(summed);
    for (uint32_t member = 0; member < members; ++member) {
      const uint32_t view = first_view + batch.view_of(member, summed);
      const FromMoments::Row sums = source.load(batch, job.options, view, row);
      if (sums.matters()) visit(view, sums, Record{binned.records.at(batch, view)[row]});
    }
  }

  template <class Value>
  SPLAT_INLINE void put(const Floats& array, uint32_t group, int64_t row,
                        const Value& value) const {
    store(array, job.batch, job.batch.view_of(group, kept), row, value);
  }
};

struct UnpackArguments : SumsOfRows {
  SplatArrays d_splats;

  SPLAT_INLINE void operator()(uint32_t group, int64_t row) const {
    const bool is_whitened = job.options.is_whitened;
    Vec2 d_mean{}, d_slope{};
    Vec3 d_conic{}, d_color{};
    float d_opacity = 0, d_depth = 0;
    ExtraValues d_extras{};
    for_each_view(
        group, row, [&](uint32_t, const FromMoments::Row& sums, const Record& record) SPLAT_LAMBDA {
          const Whitening whitening = (1 / kExponentScale) * record.splat.whitening;
          const Projected::Gradient d = sums.gradient(record);
          d_mean = d_mean + d.mean;
          d_conic =
              d_conic +
              bit_cast<Vec3>(is_whitened ? d.covariance : whiten_backward(whitening, d.covariance));
          d_opacity += d.log_opacity * exp2f(-record.splat.log2_opacity);
          d_color = d_color + sums.color();
          d_depth += d.depth;
          d_slope = d_slope + (is_whitened ? d.slope : inverse(whitening) * d.slope);
          d_extras += sums.d_extras;
        });
    put(d_splats.means, group, row, d_mean);
    put(d_splats.conics, group, row, d_conic);
    put(d_splats.opacities, group, row, d_opacity);
    put(d_splats.colors, group, row, d_color);
    put(d_splats.depths, group, row, d_depth);
    put(d_splats.slopes, group, row, d_slope);
    for_each_extra(job.options.extras, [&](auto output, int index, int first) SPLAT_LAMBDA {
      put(d_splats.extras[index], group, row, d_extras.get(output, first));
    });
  }
};

// The rows of a run clear its moments together, so that neighbours write neighbouring quads.
struct ClearMomentsArguments {
  Job job;
  MomentRows moments;

  SPLAT_INLINE uint32_t groups() const { return job.views; }
  SPLAT_INLINE int64_t rows() const { return job.count; }

  SPLAT_INLINE void operator()(uint32_t view, uint32_t row) const {
    const uint32_t first = row & -MomentRows::kRun,
                   length = min(job.count - first, MomentRows::kRun);
    Quad* quads = reinterpret_cast<Quad*>(&moments.at(view, first));
    SPLAT_UNROLL
    for (uint32_t i = 0; i < sizeof(Moments) / sizeof(Quad); ++i)
      quads[i * length + row - first] = {};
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
