// Forward mode, up to the tangent of each splat.
//
// That tangent is held as `Moments`, whose transpose it is: the first six numbers are the
// coefficients of d ln α in 1, u, v, u², uv and v², and the others are the tangents of the values.
#pragma once

#include "stages/additive.h"
#include "stages/lists.h"
#include "stages/projection_tangent.h"

namespace jax_splat {

// Some of a call's views. An item is a view of the values, which is full on the `kept` axes. Its
// members are the views that differ from each other only in their tangents.
struct TangentGroup {
  Axes kept;
  uint32_t first_item, items, first_member, members;

  // Both count from the group's first.
  SPLAT_INLINE uint32_t view(const Batch& batch, uint32_t item, uint32_t member) const {
    return batch.view_of(first_item + item, kept) +
           batch.view_of(first_member + member, batch.others(kept));
  }

  // Among an item's. A row's tangents lie together, since a walk reads them together.
  SPLAT_INLINE int64_t slot(uint32_t row, uint32_t member) const {
    return int64_t{row} * members + member;
  }
};

// The most tangents that share a walk over the lists: those of a pose.
constexpr int kMostTangents = 6;

// For each item of a group, and written only for the rows that are listed.
struct SplatTangents {
  Batched<Moments> moments;
  Batched<Quad> extras;
  Batched<TraceMoments> traces;
  Batched<bool> is_listed;

  SPLAT_INLINE void store(const Options& options, uint32_t item, int64_t slot,
                          const Moments& tangent, const ExtraValues& t_extras) const {
    moments[item][slot] = tangent;
    store_quads(extras[item], slot, extra_quads(options.extras), t_extras);
  }
};

// Work for `for_each_row`. Each patch has `kShares` rows, which take turns at its list.
struct MarkListedArguments {
  static constexpr uint32_t kShares = 256;

  Job job;
  TangentGroup group;
  Binned binned;
  Batched<bool> is_listed;  // Cleared beforehand.

  SPLAT_INLINE uint32_t groups() const { return group.items; }
  SPLAT_INLINE int64_t rows() const { return int64_t{job.patches()} * kShares; }

  SPLAT_INLINE void operator()(uint32_t item, uint32_t row) const {
    const Patch patch = binned.patches[group.first_item + item][row / kShares];
    if (!starts_cell(patch)) return;
    for (uint32_t at = patch.begin + row % kShares; at < patch.end; at += kShares) {
      const Entry entry = binned.entries[group.first_item + item][at];
      if (entry.mask) is_listed[item][entry.index] = true;
    }
  }
};

// The results go to `to_blend`, or else to the public arrays, which have `radii`.
struct ProjectTangentArguments : Inputs {
  Job job;
  TangentGroup group;
  Inputs tangents;
  SplatTangents to_blend;
  SplatArrays to_arrays;
  Batched<int32_t> radii;

  SPLAT_INLINE bool is_needed(uint32_t item, uint32_t row) const {
    return radii ? radii[group.first_item + item][2 * row] > 0 : to_blend.is_listed[item][row];
  }

  SPLAT_INLINE Linearizer linearizer(const Options& options, uint32_t view, uint32_t row,
                                     const Gaussian& gaussian) const {
    const int32_t part = options.has_motion ? part_of(motion, job, view, row) : -1;
    const PlainCamera camera = load_camera(cameras, job.batch, view);
    return {gaussian, load_view(camera, *this, job.batch, options, view, part), job.size, options};
  }

  SPLAT_INLINE ProjectionTangent project(const Linearizer& linearizer, const Options& options,
                                         uint32_t view, uint32_t row) const {
    const Batch& batch = job.batch;
    const SceneArrays& t = tangents.scene;
    const int32_t part = options.has_motion ? part_of(motion, job, view, row) : -1;
    const PlainCamera camera = load_camera_tangent(tangents.cameras, batch, view);
    return linearizer(
        {load<Vec3>(t.means, batch, view, row), load<Vec3>(t.log_scales, batch, view, row),
         load<Quaternion>(t.quats, batch, view, row),
         load<float>(t.opacity_logits, batch, view, row)},
        load_view(camera, tangents, batch, options, view, part, {}));
  }

  // `rest` and `t_rest` are this row's. The second is null if there is no such tangent.
  SPLAT_INLINE Vec3 shade(const Linearizer& linearizer, Vec3 t_sight, uint32_t view, uint32_t row,
                          Vec3 base, const void* rest, const void* t_rest) const {
    if (job.is_wide()) return {};
    Vec3 t_color = load<Vec3>(tangents.scene.colors, job.batch, view, row);
    if (job.coefficients == 0) return t_color;
    with_coefficients(job.coefficients, [&](auto k) SPLAT_LAMBDA {
      t_color = with_stored_type(scene.rest.precision, [&](auto stored) SPLAT_LAMBDA {
        using Row = const decltype(stored)*;
        return shade_tangent<decltype(k)::value>(base, static_cast<Row>(rest),
                                                 linearizer.placed.sight, t_color,
                                                 static_cast<Row>(t_rest), t_sight);
      });
    });
    return t_color;
  }

  SPLAT_INLINE void store(const Linearizer& linearizer, const Options& options, uint32_t item,
                          uint32_t member, uint32_t row, const ProjectionTangent& tangent,
                          Vec3 t_color) const {
    const Flattened& flat = linearizer.flat;
    const Whitening w = flat.shape.whitening;
    Projected::Gradient t = tangent.footprint;
    if (!radii) {
      const int64_t slot = group.slot(row, member);
      const Moments moments = options.is_traced()
                                  ? linearizer.tracing().tangent_as_moments(
                                        tangent.footprint, t_color, to_blend.traces[item][slot])
                                  : Projected::tangent_as_moments(t, t_color, w, flat.slope);
      return to_blend.store(options, item, slot, moments, tangent.extras);
    }
    t.log_opacity *= flat.opacity;
    if (!options.is_whitened)
      t.covariance = conic_tangent(w, t.covariance), t.slope = transposed_times(w, t.slope);
    store_arrays(group.view(job.batch, item, member), row, t, t_color, tangent.extras);
  }

  // Of a row that is not needed.
  SPLAT_INLINE void store_zeros(uint32_t item, uint32_t row) const {
    for (uint32_t member = 0; radii && member < group.members; ++member)
      store_arrays(group.view(job.batch, item, member), row, {}, {}, {});
  }

 private:
  SPLAT_INLINE void store_arrays(uint32_t view, uint32_t row, const Projected::Gradient& t,
                                 Vec3 t_color, const ExtraValues& t_extras) const {
    to_arrays.store(job.options, view, row,
                    {t.mean, t.covariance, t.log_opacity, t_color, t.depth, t.slope, t_extras});
  }
};

// Work for `for_each_row` on each view of a group. `Source` gives a row's tangent.
template <class Source>
struct PackTangentArguments {
  Job job;
  TangentGroup group;
  Source source;
  SplatTangents to;

  SPLAT_INLINE uint32_t groups() const { return group.items * group.members; }
  SPLAT_INLINE int64_t rows() const { return job.count; }

  SPLAT_INLINE void operator()(uint32_t index, uint32_t row) const {
    const uint32_t item = index / group.members, member = index % group.members;
    if (!to.is_listed[item][row]) return;
    ExtraValues t_extras{};
    const Moments tangent = source(job, group.view(job.batch, item, member), row, t_extras);
    to.store(job.options, item, group.slot(row, member), tangent, t_extras);
  }
};

struct FromSplatTangents {
  Batched<Record> records;
  SplatArrays tangents;

  SPLAT_INLINE Moments operator()(const Job& job, uint32_t view, uint32_t row,
                                  ExtraValues& t_extras) const {
    const Record record = records.at(job.batch, view)[row];
    const Whitening w = (1 / kExponentScale) * record.splat.whitening;
    SplatRow t = tangents.load(job, view, row);
    t_extras = t.extras;
    if (!job.options.is_whitened)
      t.conic = whiten_tangent(w, t.conic), t.slope = transposed_times(inverse(w), t.slope);
    const float t_log_opacity = t.opacity * exp2f(-record.splat.log2_opacity);
    return Projected::tangent_as_moments({t.mean, t.conic, t_log_opacity, t.depth, t.slope},
                                         t.color, w, kExponentScale * record.values.slope);
  }
};

struct FromAdditiveTangents {
  Floats sigmas;
  AdditiveArrays tangents;

  SPLAT_INLINE Moments operator()(const Job& job, uint32_t view, uint32_t row, ExtraValues&) const {
    const Batch& batch = job.batch;
    const auto t = make_record_tangent({load<Vec3>(sigmas, batch, view, row)},
                                       {load<Vec3>(tangents.sigmas, batch, view, row),
                                        load<Vec2>(tangents.coords, batch, view, row)});
    return {0,
            t.at[0],
            t.at[1],
            t.at[2],
            t.at[3],
            t.at[4],
            {job.is_wide() ? Vec3{} : load<Vec3>(tangents.colors, batch, view, row)}};
  }
};

}  // namespace jax_splat
