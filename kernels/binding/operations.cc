// The operations that draw: each one's stages, and the scratch that they need.
#include "binding/passes.h"
#include "binding/targets.h"

namespace jax_splat {
namespace {

void render_forward(Device& device, Call& call) {
  const Bound<Render> bound(call);
  const Render& r = bound.values;
  draw(device, call, bound.job, r, r.inputs.scene.colors,
       [&](const Job& job, const ToRecords& sink) {
         project<ToRecords>(device, {r.inputs, job, sink});
       });
}

ExtraSums sums_for(const Bound<Render>& bound) {
  const Render& d = bound.gradients;
  return extra_sums(bound.job, d, d.inputs.scene.colors, d.inputs);
}

ExtraSums sums_for(const Bound<Rasterize>& bound) {
  return extra_sums(bound.job, bound.gradients, bound.gradients.splats.colors);
}

template <class Arrays>
int64_t sums_bytes(Call& call) {
  const Bound<Arrays> bound(call);
  return backward_scratch_bytes(bound.job, sums_for(bound));
}

// A batch of scenes goes backward in slices, which take turns at the same scratch. This is the
// length of a slice: the longest that fits in `bytes`, evened out.
template <class Arrays>
int64_t slice_length(const Call& call, int64_t bytes) {
  const auto needed = [&](int64_t length) {
    Call slice = call.slice(0, length);
    return sums_bytes<Arrays>(slice);
  };
  const int64_t total = call.independent_length();
  int64_t length = total;
  for (int64_t used; length > 1 && (used = needed(length)) > bytes;)
    length = max<int64_t>(length * (static_cast<double>(bytes) / used), 1);
  return divide_up(total, divide_up(total, length));
}

template <class Arrays>
int64_t sliced_sums_bytes(Call& call) {
  Call slice = call.slice(0, slice_length<Arrays>(call, call.attribute("slice_bytes")));
  return sums_bytes<Arrays>(slice);
}

template <class Arrays, void (*run)(Device&, Call&)>
void in_slices(Device& device, Call& call) {
  const int64_t total = call.independent_length(),
                length = slice_length<Arrays>(call, call.scratch.bytes);
  for (int64_t first = 0; first < total; first += length) {
    Call slice = call.slice(first, min(length, total - first));
    run(device, slice);
  }
}

void render_backward(Device& device, Call& call) {
  Bound<Render> bound(call);
  Render &r = bound.values, &d = bound.gradients;
  const Blended blended = draw_backward(device, call, bound.job, r, d, r.inputs.scene.colors,
                                        d.inputs.scene.colors, sums_for(bound));
  inputs_backward(device, bound.job, r.inputs, blended.source, d.inputs, blended.shared);
}

void project_forward(Device& device, Call& call) {
  const Bound<Project> bound(call);
  const Project& p = bound.values;
  project<ToSplatArrays>(device, {p.inputs, bound.job, {p.splats, p.radii, p.invalid}});
}

int64_t project_backward_bytes(Call& call) {
  const Bound<Project> bound(call);
  return shared_scratch_bytes(bound.job, SharedGradients::of(bound.job, bound.gradients.inputs));
}

void project_backward(Device& device, Call& call) {
  const Bound<Project> bound(call);
  const Project &p = bound.values, &d = bound.gradients;
  const SharedGradients sizes = SharedGradients::of(bound.job, d.inputs);
  Arena arena(call.take_scratch(shared_scratch_bytes(bound.job, sizes)));
  const SharedScratch scratch = lay_out_shared_scratch(bound.job, arena, sizes);
  fill(device, call.scratch.data, 0, arena.used());
  inputs_backward(device, bound.job.untraced(), p.inputs, FromSplatArrays{p.radii, d.splats},
                  d.inputs, scratch);
}

void rasterize_forward(Device& device, Call& call) {
  const Bound<Rasterize> bound(call);
  const Rasterize& r = bound.values;
  draw(device, call, bound.job, r, r.splats.colors, [&](const Job& job, const ToRecords& sink) {
    for_each_row(device, PackArguments{job, r.splats, r.radii, sink});
  });
}

void rasterize_backward(Device& device, Call& call) {
  Bound<Rasterize> bound(call);
  Rasterize &r = bound.values, &d = bound.gradients;
  const Blended blended = draw_backward(device, call, bound.job, r, d, r.splats.colors,
                                        d.splats.colors, sums_for(bound));
  for_each_batch_shape(d.splats, [&](Axes kept, const SplatArrays& chosen) {
    for_each_row(device,
                 UnpackArguments{{bound.job, blended.binned, blended.source, kept}, chosen});
  });
}

AdditiveScene scene_of(const Bound<AdditiveSum>& bound) {
  const ImageSize size = bound.job.size;
  return {bound.values.arrays, bound.values.dmax, {PixelAxis(size.width), PixelAxis(size.height)}};
}

void additive_forward(Device& device, Call& call) {
  const Bound<AdditiveSum> bound(call);
  const AdditiveScene scene = scene_of(bound);
  draw(device, call, bound.job, bound.values, scene.arrays.colors,
       [&](const Job& job, const ToRecords& sink) {
         for_each_row(device, AdditivePackArguments{job, scene, sink});
       });
}

void additive_backward(Device& device, Call& call) {
  const Bound<AdditiveSum> bound(call);
  const AdditiveSum& d = bound.gradients;
  for_each_batch_shape(d.arrays, [&](Axes kept, const AdditiveArrays& chosen) {
    sum_additive_backward(device, {bound.job, scene_of(bound), d.picture.image, kept, chosen});
  });
}

}  // namespace

const Target kRenderForward{render_forward, draw_scratch_bytes<Render>, describe_table<Render>};
const Target kRenderBackward{in_slices<Render, render_backward>, sliced_sums_bytes<Render>};
const Target kProjectForward{project_forward, nullptr, describe_table<Project>};
const Target kProjectBackward{project_backward, project_backward_bytes};
const Target kRasterizeForward{rasterize_forward, draw_scratch_bytes<Rasterize>,
                               describe_table<Rasterize>};
const Target kRasterizeBackward{in_slices<Rasterize, rasterize_backward>,
                                sliced_sums_bytes<Rasterize>};
const Target kAdditiveForward{additive_forward, draw_scratch_bytes<AdditiveSum>,
                              describe_table<AdditiveSum>};
const Target kAdditiveBackward{additive_backward};

}  // namespace jax_splat
