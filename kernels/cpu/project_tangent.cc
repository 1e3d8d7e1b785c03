// The tangent of projection. A task owns a run of one item's rows, and loops over its tangents.
#include "cpu/device.h"

namespace jax_splat {
namespace {

constexpr int kChunkRows = 256;

template <uint32_t kFeatures>
void project_row(const ProjectTangentArguments& a, uint32_t item, uint32_t row) {
  if (!a.is_needed(item, row)) return a.store_zeros(item, row);
  const Batch& batch = a.job.batch;
  const Options options = a.job.options.with_only<kFeatures>();
  const uint32_t first_view = a.group.view(batch, item, 0);
  const SceneRow input = load_row(a.scene, a.job, first_view, row);
  const Linearizer linearizer = a.linearizer(options, first_view, row, input.gaussian);
  const auto own = [&](const Floats& rest, uint32_t view) {
    return rest ? rest.address(batch, view, int64_t{row} * rest_floats(a.job.coefficients))
                : nullptr;
  };
  for (uint32_t member = 0; member < a.group.members; ++member) {
    const uint32_t view = a.group.view(batch, item, member);
    const ProjectionTangent tangent = a.project(linearizer, options, view, row);
    const Vec3 t_color = a.shade(linearizer, tangent.sight, view, row, input.base,
                                 own(a.scene.rest, view), own(a.tangents.scene.rest, view));
    a.store(linearizer, options, item, member, row, tangent, t_color);
  }
}

}  // namespace

void project_tangent(Device& device, const ProjectTangentArguments& a) {
  with_features<0, kAllFeatures>(a.job.options.features(), [&](auto features) {
    parallel_for_rows(device, a.group.items, a.job.count, kChunkRows,
                      [&](uint32_t item, uint32_t begin, uint32_t end) {
                        for (uint32_t row = begin; row < end; ++row)
                          project_row<decltype(features)::value>(a, item, row);
                      });
  });
}

}  // namespace jax_splat
