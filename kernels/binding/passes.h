// The stages in order, forward and backward, as the operations share them.
#pragma once

#include "binding/tables.h"
#include "stages/stages.h"

namespace jax_splat {

inline Binned cut_binned(const Job& job, Batched<uint32_t> memory) {
  Arena arena(memory.data);
  return lay_out_binned(job, arena, memory.stride * sizeof(uint32_t), memory.axes);
}

// Calls run(pass, part of `picture`) for each pass that has some part of it to work on.
template <class Run>
void for_each_pass(const Job& job, const Binned& binned, const Floats& colors, Picture picture,
                   Run run) {
  const int step = job.options.is_traced() ? kTracedColors : kManyColors;
  for (int first = 0; job.is_wide() && picture.image && first < job.channels; first += step) {
    run(PassArguments{job, binned, colors, first, true},
        Picture{picture.image, picture.alpha, {}, {}, picture.covered});
    picture.alpha = {}, picture.covered = {};
  }
  if (job.is_wide()) picture.image = {};
  if (!picture.is_empty()) run(PassArguments{job, binned, {}, 0, false}, picture);
}

// With no residuals to keep, views are drawn in groups that take turns at the same scratch.
template <class Arrays>
int64_t draw_scratch_bytes(Call& call) {
  const Bound<Arrays> bound(call);
  if (bound.values.residuals) return forward_scratch_bytes(bound.job, bound.job.views, true);
  const uint32_t views = views_that_fit(bound.job, call.attribute("group_bytes"), false);
  return forward_scratch_bytes(bound.job, views, false);
}

// `fill_records(job, sink)` runs the stage that makes the splats, and `use(job, binned)` those that
// walk the lists. `image`, if there is one, is not written until then.
template <class FillRecords, class Use>
void for_each_group_of_lists(Device& device, const Call& call, Job job, const Listed& arrays,
                             const Batched<float>& image, FillRecords fill_records, Use use) {
  const bool has_residuals = static_cast<bool>(arrays.residuals);
  const uint32_t views = job.views, group = views_that_fit(job, call.scratch.bytes, has_residuals);
  for (; job.first_view < views; job.first_view += group) {
    job.views = min(group, views - job.first_view);
    Arena arena(call.take_scratch(forward_scratch_bytes(job, job.views, has_residuals)));
    const Binned binned = cut_binned(
        job, has_residuals ? arrays.residuals
                           : arena.take_per_view<uint32_t>(job, binned_bytes_per_view(job) / 4));
    const SortScratch scratch = lay_out_sort_scratch(job, arena, binned.entries, image);
    fill(device, scratch.queue_sizes, 0, scratch.cleared_bytes);
    fill_records(job, ToRecords{binned, scratch.boxes, scratch.depth_keys});
    bin(device, {job, binned, scratch, arrays.stats});
    sort(device, {job, binned, scratch, arrays.stats});
    use(job, binned);
  }
}

template <class Footprint, class FillRecords>
void draw(Device& device, const Call& call, const Job& job, const Drawn<Footprint>& arrays,
          const Floats& colors, FillRecords fill_records) {
  const auto blend_all = [&](const Job& job, const Binned& binned) {
    for_each_pass(job, binned, colors, arrays.picture,
                  [&](const PassArguments& pass, const Picture& part) {
                    blend(device, {pass, arrays.background, part});
                  });
  };
  for_each_group_of_lists(device, call, job, arrays, arrays.picture.image, fill_records, blend_all);
}

// Calls run(axes, arrays) once for each batch shape among the gradients, with the other arrays
// absent. There is more than one only where vmap maps some fields and shares others.
template <class Arrays, class Run>
void for_each_batch_shape(Arrays remaining, Run run) {
  while (true) {
    std::optional<Axes> axes;
    remaining.for_each([&](Floats& array) { axes = array ? array.axes : axes; });
    if (!axes) return;
    Arrays chosen = remaining;
    chosen.for_each([&](Floats& array) { array = array.axes == axes ? array : Floats{}; });
    remaining.for_each([&](Floats& array) { array = array.axes == axes ? Floats{} : array; });
    run(*axes, chosen);
  }
}

// `d_colors` is the gradient of an operation's colours. `d_inputs` may be absent.
inline ExtraSums extra_sums(const Job& job, const Drawn<Projected>& d, const Floats& d_colors,
                            const Inputs& d_inputs = {}) {
  return {job.is_wide() && d_colors ? job.batch.count(d_colors.axes) : 0, d_colors.axes,
          static_cast<bool>(d.probe.absolute_means), moments_within(job, d_inputs.scene),
          SharedGradients::of(job, d_inputs)};
}

// Calls walk(accumulation) once, or twice if the sums must be deterministic.
template <class Walk>
void accumulate(Device& device, const Job& job, const IntegerSums& integers, Walk walk) {
  if (!job.is_deterministic) return walk(Accumulation::kFloats);
  walk(Accumulation::kBounds);
  walk(Accumulation::kIntegers);
  for_each_row(device, integers);
}

struct Blended {
  Binned binned;
  FromMoments source;
  SharedScratch shared;
};

// Writes the gradients of the probe and of wide colours itself, and leaves `d_colors` absent if it
// wrote that.
inline Blended draw_backward(Device& device, const Call& call, Job job,
                             const Drawn<Projected>& saved, const Drawn<Projected>& d,
                             const Floats& colors, Floats& d_colors, const ExtraSums& extra) {
  const Binned binned = cut_binned(job, saved.residuals);
  Arena arena(call.take_scratch(backward_scratch_bytes(job, extra)));
  const BackwardScratch scratch = lay_out_backward_scratch(job, arena, extra);
  const Sums& sums = scratch.sums;
  fill(device, call.scratch.data, 0, arena.used());
  if (extra.lent.memory) for_each_row(device, ClearMomentsArguments{job, sums.moments});

  job.d_rays = scratch.d_rays;
  const auto walk = [&](Accumulation accumulation) {
    if (job.count == 0) return;
    for_each_pass(job, binned, colors, d.picture,
                  [&](const PassArguments& pass, const Picture& part) {
                    blend_backward(device, {pass, saved.picture, part, sums, extra.is_probed,
                                            accumulation, scratch.integer_sums});
                  });
  };
  accumulate(device, job, scratch.integer_sums, walk);
  if (d.rays) for_each_row(device, SumViewsArguments{job.batch, job.d_rays, d.rays});

  if (extra.color_items > 0) {
    for_each_row(device, NarrowColorsArguments{job, sums.colors, d_colors});
    d_colors = {};
  }
  for_each_batch_shape(d.probe, [&](Axes kept, const ProbeArrays& chosen) {
    for_each_row(device, ProbeArguments{{job, binned, {sums}, kept}, chosen});
  });
  return {binned, {sums}, scratch.shared};
}

inline void add_up_parts(Device& device, const Batch& batch, CameraParts parts,
                         CameraArrays d_cameras) {
  while (parts.count > 1) {
    const FoldArguments fold{parts};
    for_each_row(device, fold);
    parts.count = fold.remaining();
  }
  parts.for_each_in_first(batch, d_cameras,
                          [&](const Batched<float>& total, Batched<float>& array) {
                            for_each_row(device, SumViewsArguments{batch, total, array});
                          });
}

template <class T>
void clear(Device& device, const Batch& batch, const Batched<T>& array) {
  if (array) fill(device, array.data, 0, batch.count(array.axes) * array.stride * sizeof(T));
}

// The scratch must be zero.
template <class Source>
void inputs_backward(Device& device, const Job& job, const Inputs& inputs, const Source& source,
                     const Inputs& d, const SharedScratch& scratch) {
  const CameraParts& parts = scratch.camera_parts;
  ProjectBackwardArguments<Source> a{inputs, job, source, inputs.scene.axes()};
  const Batched<float>& d_matrices = d.motion.matrices;
  clear(device, job.batch, d_matrices);
  if (d_matrices && job.is_deterministic) {
    const IntegerSums integers{d_matrices.data, scratch.motion_integers,
                               SharedGradients::of(job, d).motion_numbers,
                               bits_per_term(int64_t{job.views} * job.count)};
    accumulate(device, job, integers, [&](Accumulation accumulation) {
      a.d_motion = {d_matrices, {accumulation, integers}};
      project_backward(device, a);
    });
  }

  // The first call also adds to the gradients that the rows share.
  a.d_motion = {job.is_deterministic ? Batched<float>{} : d_matrices};
  a.d_cameras = d.cameras, a.part_stride = parts.stride;
  a.d_cameras.for_each([&](const Batched<float>& array) { clear(device, job.batch, array); });
  if (parts.count > 0) {
    parts.for_each_in_first(
        job.batch, a.d_cameras,
        [](const Batched<float>& part, Batched<float>& array) { array = part; });
  }
  const auto run = [&](Axes kept, const SceneArrays& chosen) {
    a.kept = kept, a.d_scene = chosen;
    project_backward(device, a);
    a.d_cameras = {}, a.d_motion = {};
  };
  for_each_batch_shape(d.scene, run);
  if (a.d_cameras || a.d_motion.matrices) run(inputs.scene.axes(), {});
  if (parts.count > 0) add_up_parts(device, job.batch, parts, d.cameras);
}

}  // namespace jax_splat
