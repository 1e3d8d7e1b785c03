// The derivative of projection. A lane owns one Gaussian and sums its gradient over the views in
// registers, so each gradient is written once and never cleared. A Gaussian that no pixel sent a
// gradient to is not even read. A warp moves its harmonics and sums the camera's gradient together.
#include "cuda/device.h"
#include "cuda/rest_rows.h"

#ifndef PB_BLOCKS
#define PB_BLOCKS 3
#endif
namespace jax_splat {
namespace {

constexpr uint32_t kThreads = 128;

template <int K, bool kCameraGradient, class Source>
__global__ void __launch_bounds__(kThreads, K == 16 || kCameraGradient ? PB_BLOCKS : 4)
    project_backward_kernel(const __grid_constant__ ProjectBackwardArguments<Source> a,
                            uint32_t chunks) {
  __shared__ typename RestRows<K>::Storage storage[kThreads / kWarp];
  const Batch& batch = a.job.batch;
  const uint32_t first_row = blockIdx.x % chunks * kThreads + warp_id() * kWarp;
  if (first_row >= a.job.count) return;
  const bool has_row = first_row + lane_id() < a.job.count;
  const uint32_t row = has_row ? first_row + lane_id() : first_row;

  const Axes summed = batch.others(a.kept);
  const uint32_t first_view = batch.view_of(blockIdx.x / chunks, a.kept);
  const uint32_t members = batch.count(summed);
  RestRows<K> rests(storage[warp_id()], lesser<uint32_t>(kWarp, a.job.count - first_row));
  RowGradient<K> d_row{};

  for (uint32_t member = 0; member < members; ++member) {
    const uint32_t view = first_view + batch.view_of(member, summed);
    const auto d = a.source.load(batch, view, row);
    const bool matters = has_row && d.matters();
    if (!ballot(matters)) continue;
    rests.request(rest_of<K>(a.scene, batch, view, first_row), matters);
    const Camera camera = load_camera(a.cameras, batch, view);
    Camera d_camera{};
    Vec3 mean{}, base{};
    if (matters) {
      const Gaussian gaussian = load_gaussian(a.scene, batch, view, row);
      mean = gaussian.mean;
      base = row_of<Vec3>(a.scene.colors, batch, view, row);
      add_shape_gradient(a.job, gaussian, camera, d, d_row, d_camera);
    }
    const float* rest = rests.wait();
    if (matters) add_color_gradient(mean, base, rest, camera, d.color(), d_row, d_camera);
    if constexpr (kCameraGradient) {
      // Each sum goes to a lane of its own, so that one atomic instruction adds them all.
      float* own_address = nullptr;
      float own_sum = 0;
      int next_lane = 0;
      add_camera(a.d_cameras, batch, view, d_camera, [&](float* address, float value) {
        const float sum = warp_sum(value);
        if (lane_id() == next_lane++) own_address = address, own_sum = sum;
      });
      if (own_address) atomicAdd(own_address, own_sum);
    }
  }

  const Vec3* d_colors = d_row.colors.coefficients;
  if (has_row) store_gaussian(a.d_scene, batch, first_view, row, d_row.gaussian, d_colors[0]);
  if constexpr (K > 1) {
    if (a.d_scene.rest)
      rests.store(rest_of<K>(a.d_scene, batch, first_view, first_row), d_colors + 1);
  }
}

}  // namespace

template <class Source>
void project_backward(Device& device, const ProjectBackwardArguments<Source>& a) {
  const uint32_t chunks = divide_up(a.job.count, kThreads);
  with_coefficients(a.scene.coefficients, [&](auto k) {
    constexpr int K = decltype(k)::value;
    launch(device,
           a.d_cameras ? project_backward_kernel<K, true, Source>
                       : project_backward_kernel<K, false, Source>,
           int64_t{chunks} * a.job.batch.count(a.kept), kThreads, a, chunks);
  });
}

template void project_backward(Device&, const ProjectBackwardArguments<FromMoments>&);
template void project_backward(Device&, const ProjectBackwardArguments<FromSplatArrays>&);

}  // namespace jax_splat
