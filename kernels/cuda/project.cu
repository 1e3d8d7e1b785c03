// Projection. A lane owns one Gaussian: it loads it once and loops over the cameras that share it.
// A warp owns 32 neighbours, whose harmonics it fetches together, and only for those that a camera
// sees. Warps never wait for each other.
#include "cuda/device.h"
#include "cuda/rest_rows.h"
#include "cuda/warp_cameras.h"

namespace jax_splat {
namespace {

constexpr uint32_t kThreads = 128;

template <int K, uint32_t kFeatures, class Sink>
__global__ void __launch_bounds__(kThreads, kFeatures == kAllFeatures                       ? 4
                                            : kFeatures == kAllProjected                    ? 5
                                            : kFeatures == kOptics || kFeatures == kTracing ? 7
                                                                                            : 8)
    project_kernel(const __grid_constant__ ProjectArguments<Sink> a, uint32_t chunks,
                   ViewPieces pieces) {
  await_previous_kernel();
  __shared__ typename RestRows<K>::Storage storage[kThreads / kWarp];
  __shared__ WarpCameras warp_cameras[kThreads / kWarp];
  const Job& job = a.job;
  const Options options = job.options.with_only<kFeatures>();
  const WarpRows<kThreads> rows(job.count, chunks);
  const ViewPieces::Piece views = pieces.at(job, rows.item);
  if (rows.count <= 0 || views.begin >= views.end) return;

  WarpCameras& cameras = warp_element(warp_cameras);
  const SceneRow input = load_row(a.scene, job, views.begin, rows.own());
  const Ellipsoid ellipsoid = activate(input.gaussian);
  const char* rest_source = rest_of<K>(a.scene, job.batch, views.begin, rows.first);
  RestRows<K> rests(warp_element(storage), rows.count, a.scene.rest.precision);

  for (uint32_t view = views.begin; view < views.end; ++view) {
    const PlainCamera camera =
        cameras.at(view - views.begin, views.end - views.begin, a.cameras, job.batch,
                   [&](uint32_t step) { return views.begin + step; });
    const Unshaded unshaded =
        project_row(a, job, options, camera, view, rows.own(), input.gaussian, ellipsoid);
    rests.request(rest_source,
                  rows.has_own() && unshaded.projection.status == CullStatus::kVisible);
    const void* rest = rests.wait();
    if (rows.has_own())
      shade_and_store<K>(a, options, view, rows.own(), unshaded, input.base, rest);
  }
}

}  // namespace

template <class Sink>
void project(Device& device, const ProjectArguments<Sink>& a) {
  const int64_t chunks = divide_up(a.job.count, kThreads);
  if (chunks == 0) return;
  // A small scene shares its cameras out among blocks.
  const auto pieces =
      ViewPieces::of(a, [&](int64_t runs) { return shares_to_fill(runs * chunks); });
  with_coefficients(a.job.coefficients, [&](auto k) {
    const auto run = [&](auto features) {
      launch(device, project_kernel<decltype(k)::value, decltype(features)::value, Sink>,
             chunks * pieces.count(), kThreads, a, static_cast<uint32_t>(chunks), pieces);
    };
    // The public `project` is bound by its stores, so it gains nothing from kernels of its own.
    if constexpr (std::is_same_v<Sink, ToRecords>) {
      with_features<0, kOptics, kMotion, kAllProjected, kTracing, kAllFeatures>(
          a.job.options.features(), run);
    } else {
      with_features<kAllFeatures>(a.job.options.features(), run);
    }
  });
}

template void project(Device&, const ProjectArguments<ToRecords>&);
template void project(Device&, const ProjectArguments<ToSplatArrays>&);

}  // namespace jax_splat
