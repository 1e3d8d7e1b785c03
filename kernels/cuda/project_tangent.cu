// The tangent of projection. A lane owns one Gaussian in one view, and loops over its tangents. A
// warp fetches its harmonics together, and their tangents too.
#include "cuda/device.h"
#include "cuda/rest_rows.h"

namespace jax_splat {
namespace {

constexpr uint32_t kThreads = 128;

// The number of harmonics is a run-time value here, since they are a small part of the work.
class AnyRestRows {
 public:
  using Storage = RestRows<16>::Storage;

  SPLAT_DEVICE AnyRestRows(Storage& storage, const Job& job, const Floats& array,
                           const WarpRows<kThreads>& rows)
      : storage_(storage), job_(job), array_(array), rows_(rows) {}

  SPLAT_DEVICE void request(uint32_t view, bool is_needed) const {
    const int64_t first = int64_t{rows_.first} * rest_floats(job_.coefficients);
    with_rows(
        [&](auto rests) { rests.request(array_.address(job_.batch, view, first), is_needed); });
  }

  // Null if the array is absent.
  SPLAT_DEVICE const void* wait() const {
    const void* row = nullptr;
    with_rows([&](auto rests) { row = rests.wait(); });
    return row;
  }

 private:
  template <class Run>
  SPLAT_DEVICE void with_rows(Run run) const {
    if (!array_) return;
    with_coefficients(job_.coefficients, [&](auto k) {
      using Rows = RestRows<decltype(k)::value>;
      run(Rows(reinterpret_cast<typename Rows::Storage&>(storage_), rows_.count, array_.precision));
    });
  }

  Storage& storage_;
  const Job& job_;
  const Floats& array_;
  const WarpRows<kThreads>& rows_;
};

template <uint32_t kFeatures>
__global__ void __launch_bounds__(kThreads, kFeatures == 0 ? 4 : 2)
    project_tangent_kernel(const __grid_constant__ ProjectTangentArguments a, uint32_t chunks) {
  await_previous_kernel();
  __shared__ AnyRestRows::Storage storage[2][kThreads / kWarp];
  const Options options = a.job.options.with_only<kFeatures>();
  const WarpRows<kThreads> rows(a.job.count, chunks);
  if (rows.count <= 0) return;
  const uint32_t row = rows.own(), first_view = a.group.view(a.job.batch, rows.item, 0);
  const bool is_needed = rows.has_own() && a.is_needed(rows.item, row);
  if (rows.has_own() && !is_needed) a.store_zeros(rows.item, row);
  if (!ballot(is_needed)) return;

  const AnyRestRows rests(warp_element(storage[0]), a.job, a.scene.rest, rows),
      t_rests(warp_element(storage[1]), a.job, a.tangents.scene.rest, rows);
  rests.request(first_view, is_needed);
  const SceneRow input = load_row(a.scene, a.job, first_view, row);
  const Linearizer linearizer = a.linearizer(options, first_view, row, input.gaussian);
  SPLAT_NO_UNROLL
  for (uint32_t member = 0; member < a.group.members; ++member) {
    const uint32_t view = a.group.view(a.job.batch, rows.item, member);
    t_rests.request(view, is_needed);
    const ProjectionTangent tangent = a.project(linearizer, options, view, row);
    const void *rest = rests.wait(), *t_rest = t_rests.wait();
    if (!is_needed) continue;
    const Vec3 t_color = a.shade(linearizer, tangent.sight, view, row, input.base, rest, t_rest);
    a.store(linearizer, options, rows.item, member, row, tangent, t_color);
  }
}

}  // namespace

void project_tangent(Device& device, const ProjectTangentArguments& a) {
  const uint32_t chunks = divide_up(a.job.count, kThreads);
  with_features<0, kAllFeatures>(a.job.options.features(), [&](auto features) {
    launch(device, project_tangent_kernel<decltype(features)::value>,
           int64_t{chunks} * a.group.items, kThreads, a, chunks);
  });
}

}  // namespace jax_splat
