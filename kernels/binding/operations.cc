// The order in which buffers are taken here is the order in jax_splat/_operations.py.
#include "binding/operations.h"

#include "common/plan.h"

namespace jax_splat {
namespace {

template <class T>
SceneArrays<T> take_scene(Call& call) {
  const int64_t count = call.job().count;
  const int32_t coefficients = call.attribute<int64_t>("coefficients");
  return {call.floats<T>("means", 3 * count),
          call.floats<T>("log_scales", 3 * count),
          call.floats<T>("quats", 4 * count),
          call.floats<T>("opacity_logits", count),
          call.floats<T>("colors", 3 * count),
          call.floats<T>("rest", rest_floats(coefficients) * count),
          coefficients};
}

template <class T>
CameraArrays<T> take_cameras(Call& call) {
  return {call.floats<T>("camera_from_world", 16), call.floats<T>("focal", 2),
          call.floats<T>("center", 2)};
}

template <class T>
SplatArrays<T> take_splats(Call& call) {
  const int64_t count = call.job().count;
  return {call.floats<T>("means", 2 * count), call.floats<T>("conics", 3 * count),
          call.floats<T>("opacities", count), call.floats<T>("colors", 3 * count),
          call.floats<T>("depths", count)};
}

template <class T>
Picture<T> take_picture(Call& call) {
  const int64_t pixels = int64_t{call.job().size.width} * call.job().size.height;
  return {call.floats<T>("image", 3 * pixels), call.floats<T>("alpha", pixels)};
}

Drawing cut_drawing(const Job& job, Batched<const char> residuals) {
  Arena arena(const_cast<char*>(residuals.data));
  return lay_out_drawing(job, arena, residuals.stride, residuals.axes);
}

// `fill_records(sink)` runs the stage that makes the splats.
template <class FillRecords>
void draw(Device& device, Call& call, FillRecords fill_records) {
  const Job& job = call.job();
  const Batched<const float> background = call.operand<float>("background", 3);
  const Picture<float> picture = take_picture<float>(call);
  const Stats stats{call.result<int32_t>("visible", 1), call.result<int32_t>("invalid", 1),
                    call.result<int32_t>("wanted_capacity", 1)};
  const Batched<char> residuals = call.result<char>("residuals", drawing_bytes_per_view(job));
  const Drawing drawing = cut_drawing(job, {residuals.data, residuals.stride, residuals.axes});
  Arena arena(call.scratch(bytes_of(lay_out_sort_scratch, job)));
  const BinArguments lists{job, drawing, lay_out_sort_scratch(job, arena), stats};

  fill(device, lists.scratch.queue_sizes, 0, lists.scratch.cleared_bytes);
  fill_records(ToDrawing{drawing, lists.scratch.boxes});
  bin(device, lists);
  sort(device, lists);
  blend(device, {job, drawing, background, picture});
}

BlendBackwardArguments draw_backward(Device& device, Call& call) {
  const Job& job = call.job();
  const Picture<const float> picture = take_picture<const float>(call);
  const Drawing drawing =
      cut_drawing(job, call.operand<char>("residuals", drawing_bytes_per_view(job)));
  const Picture<const float> d_picture = take_picture<const float>(call);
  Arena arena(call.scratch(bytes_of(lay_out_moments, job)));
  const BlendBackwardArguments arguments{job, drawing, picture, d_picture,
                                         lay_out_moments(job, arena)};
  fill(device, arguments.moments.data, 0, arena.used());
  blend_backward(device, arguments);
  return arguments;
}

// Calls run(axes, arrays) once for each batch shape among the gradients, with the other arrays
// absent. There is more than one only where vmap maps some fields and shares others.
template <class Arrays, class Run>
void for_each_batch_shape(Arrays remaining, Run run) {
  while (true) {
    std::optional<Axes> axes;
    remaining.for_each([&](Batched<float>& array) { axes = array ? array.axes : axes; });
    if (!axes) return;
    Arrays chosen = remaining;
    chosen.for_each(
        [&](Batched<float>& array) { array = array.axes == axes ? array : Batched<float>{}; });
    remaining.for_each(
        [&](Batched<float>& array) { array = array.axes == axes ? Batched<float>{} : array; });
    run(*axes, chosen);
  }
}

template <class Source>
void scene_backward(Device& device, Call& call, const SceneArrays<const float>& scene,
                    const CameraArrays<const float>& cameras, const Source& source) {
  const Job& job = call.job();
  const SceneArrays<float> d_scene = take_scene<float>(call);
  CameraArrays<float> d_cameras = take_cameras<float>(call);
  for (const Batched<float>& array : {d_cameras.poses, d_cameras.focals, d_cameras.centers}) {
    fill(device, array.data, 0,
         job.batch.count(array.axes) * array.stride * sizeof(float) * bool(array));
  }
  const auto run = [&](Axes kept, const SceneArrays<float>& chosen) {
    project_backward<Source>(device, {job, scene, cameras, source, kept, chosen, d_cameras});
    d_cameras = {};
  };
  for_each_batch_shape(d_scene, run);
  if (d_cameras) run(scene.axes(), {});
}

}  // namespace

void render_forward(Device& device, Call& call) {
  const auto scene = take_scene<const float>(call);
  const auto cameras = take_cameras<const float>(call);
  draw(device, call, [&](const ToDrawing& sink) {
    project<ToDrawing>(device, {call.job(), scene, cameras, sink});
  });
}

void render_backward(Device& device, Call& call) {
  const auto scene = take_scene<const float>(call);
  const auto cameras = take_cameras<const float>(call);
  const FromMoments source{draw_backward(device, call).moments};
  scene_backward(device, call, scene, cameras, source);
}

void project_forward(Device& device, Call& call) {
  const int64_t count = call.job().count;
  project<ToSplatArrays>(device,
                         {call.job(),
                          take_scene<const float>(call),
                          take_cameras<const float>(call),
                          {take_splats<float>(call), call.result<int32_t>("radii", 2 * count),
                           call.result<bool>("invalid", count)}});
}

void project_backward(Device& device, Call& call) {
  const auto scene = take_scene<const float>(call);
  const auto cameras = take_cameras<const float>(call);
  const FromSplatArrays source{call.operand<int32_t>("radii", 2 * int64_t{call.job().count}),
                               take_splats<const float>(call)};
  scene_backward(device, call, scene, cameras, source);
}

void rasterize_forward(Device& device, Call& call) {
  const auto splats = take_splats<const float>(call);
  const auto radii = call.operand<int32_t>("radii", 2 * int64_t{call.job().count});
  draw(device, call, [&](const ToDrawing& sink) {
    for_each_row(device, PackArguments{call.job(), splats, radii, sink});
  });
}

void rasterize_backward(Device& device, Call& call) {
  const BlendBackwardArguments blended = draw_backward(device, call);
  for_each_batch_shape(take_splats<float>(call), [&](Axes kept, const SplatArrays<float>& chosen) {
    for_each_row(device,
                 UnpackArguments{call.job(), blended.drawing, blended.moments, kept, chosen});
  });
}

}  // namespace jax_splat
