// Forward mode of the operations that draw. A call has the saved buffers, and the tangents of its
// inputs and outputs under their names with "d_" in front.
#include "binding/passes.h"
#include "binding/targets.h"

namespace jax_splat {
namespace {

// All of a job's views.
TangentGroup whole_group(const Job& job, Axes kept) {
  return {kept, 0, job.batch.count(kept), 0, job.batch.count(job.batch.others(kept))};
}

template <class Arrays>
int64_t scratch_bytes(Call& call) {
  const Bound<Arrays> bound(call);
  const TangentGroup all = whole_group(bound.job, bound.values.residuals.axes);
  return tangent_scratch_bytes(bound.job,
                               group_that_fits(bound.job, all, call.attribute("group_bytes")));
}

// The tangents go in groups that take turns at the same scratch. `fill_tangents(group, to)` runs
// the stage that makes those of the splats.
template <class Footprint, class FillTangents>
void draw_tangents(Device& device, const Call& call, const Job& job, const Drawn<Footprint>& saved,
                   const Drawn<Footprint>& t, const Floats& colors, const Floats& t_colors,
                   FillTangents fill_tangents) {
  const Binned binned = cut_binned(job, saved.residuals);
  const TangentGroup all = whole_group(job, saved.residuals.axes),
                     most = group_that_fits(job, all, call.scratch.bytes);
  for (uint32_t item = 0; item < all.items; item += most.items) {
    for (uint32_t member = 0; member < all.members; member += most.members) {
      const TangentGroup group{all.kept, item, min(most.items, all.items - item), member,
                               min(most.members, all.members - member)};
      Arena arena(call.take_scratch(tangent_scratch_bytes(job, group)));
      const SplatTangents tangents = lay_out_splat_tangents(job, arena, group);
      fill(device, tangents.is_listed.data, 0, size_t{job.count} * group.items);
      for_each_row(device, MarkListedArguments{job, group, binned, tangents.is_listed});
      fill_tangents(group, tangents);
      for_each_pass(job, binned, colors, t.picture,
                    [&](const PassArguments& pass, const Picture& part) {
                      blend_tangent(device, {{pass, saved.background, part},
                                             group,
                                             tangents,
                                             t_colors,
                                             t.probe.periods,
                                             saved.picture.mean_depth});
                    });
    }
  }
}

void render_tangent(Device& device, Call& call) {
  const Bound<Render> bound(call);
  const Render &r = bound.values, &t = bound.gradients;
  draw_tangents(device, call, bound.job, r, t, r.inputs.scene.colors, t.inputs.scene.colors,
                [&](const TangentGroup& group, const SplatTangents& to) {
                  project_tangent(device, {r.inputs, bound.job, group, t.inputs, to});
                });
}

void project_splats_tangent(Device& device, Call& call) {
  const Bound<Project> bound(call);
  const Project &p = bound.values, &t = bound.gradients;
  const TangentGroup group = whole_group(bound.job, p.radii.axes);
  project_tangent(device, {p.inputs, bound.job.untraced(), group, t.inputs, {}, t.splats, p.radii});
}

void rasterize_tangent(Device& device, Call& call) {
  const Bound<Rasterize> bound(call);
  const Rasterize &r = bound.values, &t = bound.gradients;
  const FromSplatTangents source{cut_binned(bound.job, r.residuals).records, t.splats};
  draw_tangents(
      device, call, bound.job, r, t, r.splats.colors, t.splats.colors,
      [&](const TangentGroup& group, const SplatTangents& to) {
        for_each_row(device, PackTangentArguments<FromSplatTangents>{bound.job, group, source, to});
      });
}

void additive_tangent(Device& device, Call& call) {
  const Bound<AdditiveSum> bound(call);
  const AdditiveSum &r = bound.values, &t = bound.gradients;
  const FromAdditiveTangents source{r.arrays.sigmas, t.arrays};
  draw_tangents(device, call, bound.job, r, t, r.arrays.colors, t.arrays.colors,
                [&](const TangentGroup& group, const SplatTangents& to) {
                  for_each_row(device, PackTangentArguments<FromAdditiveTangents>{bound.job, group,
                                                                                  source, to});
                });
}

}  // namespace

const Target kRenderTangent{render_tangent, scratch_bytes<Render>};
const Target kProjectTangent{project_splats_tangent};
const Target kRasterizeTangent{rasterize_tangent, scratch_bytes<Rasterize>};
const Target kAdditiveTangent{additive_tangent, scratch_bytes<AdditiveSum>};

}  // namespace jax_splat
