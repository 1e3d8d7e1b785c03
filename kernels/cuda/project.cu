// Projection. A lane owns one Gaussian: it loads it once and loops over the cameras that share it.
// A warp owns 32 neighbours, whose harmonics it fetches together, and only for those that a camera
// sees. Warps never wait for each other.
#include "cuda/device.h"
#include "cuda/rest_rows.h"

namespace jax_splat {
namespace {

constexpr uint32_t kThreads = 128;

template <int K, class Sink>
__global__ void __launch_bounds__(kThreads)
    project_kernel(const __grid_constant__ ProjectArguments<Sink> a, uint32_t chunks,
                   uint32_t shares, uint32_t cameras_per_share) {
  __shared__ typename RestRows<K>::Storage storage[kThreads / kWarp];
  const Batch& batch = a.job.batch;
  const uint32_t first_row = blockIdx.x % chunks * kThreads + warp_id() * kWarp;
  if (first_row >= a.job.count) return;
  const bool has_row = first_row + lane_id() < a.job.count;
  const uint32_t row = has_row ? first_row + lane_id() : first_row;

  const Axes shared = batch.others(a.scene.axes());
  const uint32_t first_view = batch.view_of(blockIdx.x / chunks / shares, a.scene.axes());
  const uint32_t begin = blockIdx.x / chunks % shares * cameras_per_share;
  const uint32_t end = lesser(begin + cameras_per_share, batch.count(shared));

  const Vec3 base = row_of<Vec3>(a.scene.colors, batch, first_view, row);
  const Ellipsoid ellipsoid = activate(load_gaussian(a.scene, batch, first_view, row));
  const float* rest_source = rest_of<K>(a.scene, batch, first_view, first_row);
  RestRows<K> rests(storage[warp_id()], lesser<uint32_t>(kWarp, a.job.count - first_row));

  for (uint32_t member = begin; member < end; ++member) {
    const uint32_t view = first_view + batch.view_of(member, shared);
    const Camera camera = load_camera(a.cameras, batch, view);
    const Projection projection = project(ellipsoid, camera, a.job.size, a.job.options);
    rests.request(rest_source, has_row && projection.fate == Fate::kVisible);
    const Vec3 ray = ellipsoid.mean - position(camera);
    const float* rest = rests.wait();
    if (has_row) shade_and_store<K>(a, view, row, projection, base, rest, ray);
  }
}

}  // namespace

template <class Sink>
void project(Device& device, const ProjectArguments<Sink>& a) {
  const uint32_t chunks = divide_up(a.job.count, kThreads);
  const uint32_t scenes = a.job.batch.count(a.scene.axes()), cameras = a.job.views / scenes;
  const int64_t blocks = int64_t{chunks} * scenes;
  if (blocks == 0) return;
  // A small scene shares its cameras out among blocks.
  const uint32_t cameras_per_share = divide_up<int64_t>(cameras, shares_to_fill(blocks));
  const uint32_t shares = divide_up(cameras, cameras_per_share);
  with_coefficients(a.scene.coefficients, [&](auto k) {
    launch(device, project_kernel<decltype(k)::value, Sink>, blocks * shares, kThreads, a, chunks,
           shares, cameras_per_share);
  });
}

template void project(Device&, const ProjectArguments<ToDrawing>&);
template void project(Device&, const ProjectArguments<ToSplatArrays>&);

}  // namespace jax_splat
