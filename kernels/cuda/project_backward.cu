// The derivative of projection. A lane owns one Gaussian and sums its gradient over the views in
// registers, so each gradient is written once and never cleared. A Gaussian that no pixel sent a
// gradient to is not even read. A warp moves its harmonics and sums the camera's gradient together.
#include "cuda/device.h"
#include "cuda/rest_rows.h"

namespace jax_splat {
namespace {

constexpr uint32_t kThreads = 128;

// Each sum goes to a lane of its own, so that one atomic instruction adds them all.
SPLAT_DEVICE void add_from_warp(const CameraArrays& d_cameras, const Batch& batch, uint32_t view,
                                const Camera& d_camera) {
  float* own_address = nullptr;
  float own_sum = 0;
  int next_lane = 0;
  add_camera(d_cameras, batch, view, d_camera, [&](float* address, float value) {
    const float sum = warp_sum(value);
    if (lane_id() == next_lane++) own_address = address, own_sum = sum;
  });
  if (own_address) atomicAdd(own_address, own_sum);
}

// The basic kernel has basic options and no camera gradient, and needs fewer registers.
template <int K, bool kIsBasic, class Source>
__global__ void __launch_bounds__(kThreads, K > 4 || !kIsBasic ? 3 : 4)
    project_backward_kernel(const __grid_constant__ ProjectBackwardArguments<Source> a,
                            uint32_t chunks) {
  __shared__ typename RestRows<K>::Storage storage[kThreads / kWarp];
  const Batch& batch = a.job.batch;
  const Options options = kIsBasic ? a.job.options.as_basic() : a.job.options;
  const WarpRows<kThreads> rows(a.job.count, chunks);
  if (rows.count <= 0) return;

  const Axes summed = batch.others(a.kept);
  const uint32_t first_view = batch.view_of(rows.item, a.kept), members = batch.count(summed);
  RestRows<K> rests(warp_element(storage), rows.count, a.scene.rest.precision);
  RowGradient<K> d_row{};

  for (uint32_t member = 0; member < members; ++member) {
    const uint32_t view = first_view + batch.view_of(member, summed);
    const auto d = a.source.load(batch, options, view, rows.own());
    const bool matters = rows.has_own() && d.matters();
    if (!ballot(matters)) continue;
    rests.request(rest_of<K>(a.scene, batch, view, rows.first), matters);
    const Camera camera = load_camera(a.cameras, batch, view);
    Camera d_camera{};
    SceneRow input{};
    if (matters) {
      input = load_row(a.scene, a.job, view, rows.own());
      d_row.gaussian = d_row.gaussian +
                       project_backward(input.gaussian, camera, a.job.size, options, d, d_camera);
    }
    const void* rest = rests.wait();
    if (matters)
      add_color_gradient(a.scene, input.gaussian.mean, input.base, rest, camera, d.color(), d_row,
                         d_camera);
    if constexpr (!kIsBasic) add_from_warp(a.d_cameras, batch, view, d_camera);
  }

  if (rows.has_own())
    store_row(a.d_scene, batch, first_view, rows.own(), d_row.gaussian, d_row.colors[0]);
  if constexpr (K > 1) {
    if (a.d_scene.rest)
      rests.store(rest_of<K>(a.d_scene, batch, first_view, rows.first), d_row.colors);
  }
}

}  // namespace

template <class Source>
void project_backward(Device& device, const ProjectBackwardArguments<Source>& a) {
  const uint32_t chunks = divide_up(a.job.count, kThreads);
  const bool is_basic = a.job.options.is_basic() && !a.d_cameras;
  with_coefficients(a.scene.coefficients, [&](auto k) {
    constexpr int K = decltype(k)::value;
    launch(device,
           is_basic ? project_backward_kernel<K, true, Source>
                    : project_backward_kernel<K, false, Source>,
           int64_t{chunks} * a.job.batch.count(a.kept), kThreads, a, chunks);
  });
}

template void project_backward(Device&, const ProjectBackwardArguments<FromMoments>&);
template void project_backward(Device&, const ProjectBackwardArguments<FromSplatArrays>&);

}  // namespace jax_splat
