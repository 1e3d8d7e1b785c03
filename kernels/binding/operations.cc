// The order in which buffers are taken here is the order in jax_splat/_ffi/operations.py.
#include "binding/operations.h"

#include "common/plan.h"

namespace jax_splat {
namespace {

using Side = Call::Side;
constexpr Side kOperand = Side::kOperand, kResult = Side::kResult;

SceneArrays take_scene(Call& call, Side side) {
  const int64_t count = call.job().count;
  const int32_t coefficients = call.attribute<int64_t>("coefficients");
  return {call.take_floats(side, "means", 3 * count),
          call.take_floats(side, "log_scales", 3 * count),
          call.take_floats(side, "quats", 4 * count),
          call.take_floats(side, "opacity_logits", count),
          call.take_floats(side, "colors", call.job().channels * count),
          call.take_floats(side, "rest", rest_floats(greater(coefficients, 1)) * count),
          coefficients};
}

CameraArrays take_cameras(Call& call, Side side) {
  return {call.take<float>(side, "camera_from_world", 16), call.take<float>(side, "focal", 2),
          call.take<float>(side, "center", 2)};
}

SplatArrays take_splats(Call& call, Side side) {
  const int64_t count = call.job().count;
  return {call.take_floats(side, "means", 2 * count),
          call.take_floats(side, "conics", 3 * count),
          call.take_floats(side, "opacities", count),
          call.take_floats(side, "colors", call.job().channels * count),
          call.take_floats(side, "depths", count),
          call.take_floats(side, "depth_slopes", 2 * count),
          call.take_floats(side, "normals", 3 * count)};
}

ProbeArrays take_probe(Call& call, Side side) {
  const int64_t count = call.job().count;
  return {call.take_floats(side, "probe.means", 2 * count),
          call.take_floats(side, "probe.absolute_means", 2 * count),
          call.take_floats(side, "probe.radii", count)};
}

AdditiveArrays take_additive_arrays(Call& call, Side side) {
  const int64_t count = call.job().count;
  return {call.take_floats(side, "sigmas", 3 * count), call.take_floats(side, "coords", 2 * count),
          call.take_floats(side, "colors", call.job().channels * count)};
}

AdditiveScene take_additive_scene(Call& call) {
  const ImageSize size = call.job().size;
  return {take_additive_arrays(call, kOperand),
          call.take<float>(kOperand, "dmax", 1),
          {Ruler(size.width), Ruler(size.height)}};
}

Batched<int32_t> take_radii(Call& call, Side side) {
  return call.take<int32_t>(side, "radii", 2 * int64_t{call.job().count});
}

Picture take_picture(Call& call, Side side) {
  const int64_t pixels = int64_t{call.job().window.width} * call.job().window.height;
  return {call.take<float>(side, "image", call.job().channels * pixels),
          call.take<float>(side, "alpha", pixels), call.take<float>(side, "depth", pixels),
          call.take<float>(side, "normal", 3 * pixels)};
}

Batched<char> take_residuals(Call& call, Side side) {
  return call.take<char>(side, "residuals", drawing_bytes_per_view(call.job()));
}

Drawing cut_drawing(const Job& job, Batched<char> memory) {
  Arena arena(memory.data);
  return lay_out_drawing(job, arena, memory.stride, memory.axes);
}

// Calls run(pass, part of `picture`) for each pass that has some part of it to work on.
template <class Run>
void for_each_pass(const Job& job, const Drawing& drawing, const Floats& colors, Picture picture,
                   Run run) {
  for (int first = 0; job.is_wide() && picture.image && first < job.channels;
       first += ManyChannelsPass::kColors) {
    run(PassArguments{job, drawing, colors, first, true}, Picture{picture.image, picture.alpha});
    picture.alpha = {};
  }
  if (job.is_wide()) picture.image = {};
  if (picture.image || picture.alpha || picture.depth || picture.normal) {
    run(PassArguments{job, drawing, {}, 0, false}, picture);
  }
}

// `fill_records(job, sink)` runs the stage that makes the splats.
template <class FillRecords>
void draw(Device& device, Call& call, const Floats& colors, FillRecords fill_records,
          void (*draw_pass)(Device&, const BlendArguments&) = blend) {
  const Batched<float> background = call.take<float>(kOperand, "background", call.job().channels);
  const Picture picture = take_picture(call, kResult);
  const Stats stats{call.take<int32_t>(kResult, "visible", 1),
                    call.take<int32_t>(kResult, "invalid", 1),
                    call.take<int32_t>(kResult, "wanted_capacity", 1)};
  const Batched<char> residuals = take_residuals(call, kResult);
  const uint32_t views = call.job().views;
  Job job = call.job();
  const uint32_t group =
      residuals ? views : views_per_group(job, call.attribute<int64_t>("group_bytes"));

  for (; job.first_view < views; job.first_view += group) {
    job.views = lesser(group, views - job.first_view);
    Arena arena(call.scratch(forward_scratch_bytes(job, static_cast<bool>(residuals))));

    const Drawing drawing = cut_drawing(
        job, residuals ? residuals : arena.take_per_view<char>(job, drawing_bytes_per_view(job)));
    const SortScratch scratch = lay_out_sort_scratch(job, arena, drawing.entries, picture.image);
    fill(device, scratch.queue_sizes, 0, scratch.cleared_bytes);
    fill_records(job, ToDrawing{drawing, scratch.boxes, scratch.depth_keys});
    bin(device, {job, drawing, scratch, stats});
    sort(device, {job, drawing, scratch, stats});
    for_each_pass(job, drawing, colors, picture,
                  [&](const PassArguments& pass, const Picture& part) {
                    draw_pass(device, {pass, background, part});
                  });
  }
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

struct Blended {
  Drawing drawing;
  FromMoments source;
  CameraParts camera_parts;
};

// Writes the gradients of the probe and of wide colours itself, and leaves `d_colors` absent if it
// wrote that.
Blended draw_backward(Device& device, Call& call, const Floats& colors, Floats& d_colors) {
  const Job& job = call.job();
  const Picture picture = take_picture(call, kOperand);
  const Drawing drawing = cut_drawing(job, take_residuals(call, kOperand));
  const Picture d_picture = take_picture(call, kOperand);
  call.take<float>(kResult, "background", 0);  // XLA sums its gradient.
  const ProbeArrays d_probe = take_probe(call, kResult);
  const ExtraSums extra{job.is_wide() && d_colors ? job.batch.count(d_colors.axes) : 0,
                        d_colors.axes, static_cast<bool>(d_probe.absolute_means)};
  Arena arena(call.scratch(backward_scratch_bytes(job, extra)));
  const BackwardScratch scratch = lay_out_backward_scratch(job, arena, extra);
  const Sums& sums = scratch.sums;
  fill(device, sums.moments.data, 0, arena.used());

  const auto walk = [&](Adding adding) {
    if (job.count == 0) return;
    for_each_pass(
        job, drawing, colors, d_picture, [&](const PassArguments& pass, const Picture& part) {
          blend_backward(
              device, {pass, picture, part, sums, extra.is_probed, adding, scratch.integer_sums});
        });
  };
  if (job.is_deterministic) {
    walk(Adding::kBounds);
    walk(Adding::kIntegers);
    for_each_row(device, scratch.integer_sums);
  } else {
    walk(Adding::kFloats);
  }

  if (extra.color_items > 0) {
    for_each_row(device, NarrowColorsArguments{job, sums.colors, d_colors});
    d_colors = {};
  }
  for_each_batch_shape(d_probe, [&](Axes kept, const ProbeArrays& chosen) {
    for_each_row(device, ProbeArguments{job, drawing, {sums}, kept, chosen});
  });
  return {drawing, {sums}, scratch.camera_parts};
}

void add_up_parts(Device& device, const Batch& batch, CameraParts parts,
                  const CameraArrays& d_cameras) {
  while (parts.count > 1) {
    const FoldArguments fold{parts};
    for_each_row(device, fold);
    parts.count = fold.remaining();
  }
  const CameraArrays total = parts.first(batch, d_cameras);
  for (const auto array : {&CameraArrays::poses, &CameraArrays::focals, &CameraArrays::centers}) {
    if (d_cameras.*array)
      for_each_row(device, SumViewsArguments{batch, total.*array, d_cameras.*array});
  }
}

// If there are `parts`, they must be zero.
template <class Source>
void scene_backward(Device& device, const Job& job, const SceneArrays& scene,
                    const CameraArrays& cameras, const Source& source, const SceneArrays& d_scene,
                    const CameraArrays& d_cameras, const CameraParts& parts) {
  for (const Batched<float>& array : {d_cameras.poses, d_cameras.focals, d_cameras.centers}) {
    if (array)
      fill(device, array.data, 0, job.batch.count(array.axes) * array.stride * sizeof(float));
  }
  const bool has_parts = d_cameras && parts.count > 0;
  CameraArrays pending = has_parts ? parts.first(job.batch, d_cameras) : d_cameras;
  const auto run = [&](Axes kept, const SceneArrays& chosen) {
    project_backward<Source>(device,
                             {job, scene, cameras, source, kept, chosen, pending, parts.stride});
    pending = {};
  };
  for_each_batch_shape(d_scene, run);
  if (pending) run(scene.axes(), {});
  if (has_parts) add_up_parts(device, job.batch, parts, d_cameras);
}

// No stage writes a gradient for the window's corner, which is an integer.
void skip_window_gradient(Call& call) { call.take<int32_t>(kResult, "window", 0); }

}  // namespace

void render_forward(Device& device, Call& call) {
  const SceneArrays scene = take_scene(call, kOperand);
  const CameraArrays cameras = take_cameras(call, kOperand);
  draw(device, call, scene.colors, [&](const Job& job, const ToDrawing& sink) {
    project<ToDrawing>(device, {job, scene, cameras, sink});
  });
}

void render_backward(Device& device, Call& call) {
  const SceneArrays scene = take_scene(call, kOperand);
  const CameraArrays cameras = take_cameras(call, kOperand);
  skip_window_gradient(call);
  SceneArrays d_scene = take_scene(call, kResult);
  const CameraArrays d_cameras = take_cameras(call, kResult);
  const Blended blended = draw_backward(device, call, scene.colors, d_scene.colors);
  scene_backward(device, call.job(), scene, cameras, blended.source, d_scene, d_cameras,
                 blended.camera_parts);
}

void project_forward(Device& device, Call& call) {
  project<ToSplatArrays>(device, {call.job(),
                                  take_scene(call, kOperand),
                                  take_cameras(call, kOperand),
                                  {take_splats(call, kResult), take_radii(call, kResult),
                                   call.take<bool>(kResult, "invalid", call.job().count)}});
}

void project_backward(Device& device, Call& call) {
  const SceneArrays scene = take_scene(call, kOperand);
  const CameraArrays cameras = take_cameras(call, kOperand);
  const FromSplatArrays source{take_radii(call, kOperand), take_splats(call, kOperand)};
  skip_window_gradient(call);
  const SceneArrays d_scene = take_scene(call, kResult);
  const CameraArrays d_cameras = take_cameras(call, kResult);
  Arena arena(call.scratch(camera_parts_bytes(call.job())));
  const CameraParts parts = lay_out_camera_parts(call.job(), arena);
  if (d_cameras) fill(device, parts.data, 0, arena.used());
  scene_backward(device, call.job(), scene, cameras, source, d_scene, d_cameras, parts);
}

void rasterize_forward(Device& device, Call& call) {
  const SplatArrays splats = take_splats(call, kOperand);
  const Batched<int32_t> radii = take_radii(call, kOperand);
  draw(device, call, splats.colors, [&](const Job& job, const ToDrawing& sink) {
    for_each_row(device, PackArguments{job, splats, radii, sink});
  });
}

void rasterize_backward(Device& device, Call& call) {
  const Job& job = call.job();
  const Floats colors = call.take_floats(kOperand, "colors", int64_t{job.channels} * job.count);
  skip_window_gradient(call);
  SplatArrays d_splats = take_splats(call, kResult);
  take_radii(call, kResult);  // Integers, so their gradient is absent.
  const Blended blended = draw_backward(device, call, colors, d_splats.colors);
  for_each_batch_shape(d_splats, [&](Axes kept, const SplatArrays& chosen) {
    for_each_row(device, UnpackArguments{job, blended.drawing, blended.source, kept, chosen});
  });
}

void additive_forward(Device& device, Call& call) {
  const AdditiveScene scene = take_additive_scene(call);
  const auto pack = [&](const Job& job, const ToDrawing& sink) {
    for_each_row(device, AdditivePackArguments{job, scene, sink});
  };
  draw(device, call, scene.arrays.colors, pack, sum_additive);
}

void additive_backward(Device& device, Call& call) {
  const AdditiveScene scene = take_additive_scene(call);
  const Batched<float> d_image = take_picture(call, kOperand).image;
  skip_window_gradient(call);
  for_each_batch_shape(take_additive_arrays(call, kResult),
                       [&](Axes kept, const AdditiveArrays& chosen) {
                         sum_additive_backward(device, {call.job(), scene, d_image, kept, chosen});
                       });
}

}  // namespace jax_splat
