// The derivative of projection. A lane owns one Gaussian and sums its gradient over the views in
// registers, so each gradient is written once and never cleared. A Gaussian that no pixel sent a
// gradient to is not even read. A warp moves its harmonics and sums the camera's gradient together.
#include "cuda/device.h"
#include "cuda/rest_rows.h"
#include "cuda/warp_cameras.h"

namespace jax_splat {
namespace {

constexpr uint32_t kThreads = 128;

// Each sum goes to a lane of its own, so that one atomic instruction adds 32 of them.
SPLAT_DEVICE void add_from_warp(const CameraArrays& d_cameras, const Batch& batch, uint32_t view,
                                const Camera& d_camera, int64_t offset) {
  float* own_address = nullptr;
  float own_sum = 0;
  int next_lane = 0;
  const auto flush = [&] {
    if (own_address) atomicAdd(own_address + offset, own_sum);
    own_address = nullptr, next_lane = 0;
  };
  add_camera(d_cameras, batch, view, d_camera, [&](float* address, float value) {
    if (next_lane == kWarp) flush();
    const float sum = warp_sum(value);
    if (lane_id() == next_lane++) own_address = address, own_sum = sum;
  });
  flush();
}

// What a kernel may assume. The more it may, the fewer registers it needs.
enum class Case {
  kAny,
  kInParts,  // Any, and each warp has its own part of the camera's gradient.
  // Basic options, no camera gradient, and one scene for all the views that are summed. It keeps
  // the Gaussian in registers and reads one view ahead.
  kBasic,
  kOneView,  // Basic, with nothing to sum.
};

template <int K, Case kCase, class Source>
__global__ void __launch_bounds__(kThreads,
                                  kCase == Case::kOneView || (kCase == Case::kBasic && K <= 4) ? 4
                                                                                               : 3)
    project_backward_kernel(const __grid_constant__ ProjectBackwardArguments<Source> a,
                            uint32_t chunks) {
  await_previous_kernel();
  constexpr bool kIsBasic = kCase == Case::kBasic || kCase == Case::kOneView;
  __shared__ typename RestRows<K>::Storage storage[kThreads / kWarp];
  __shared__ WarpCameras warp_cameras[kThreads / kWarp];
  const Batch& batch = a.job.batch;
  const Options options = kIsBasic ? a.job.options.as_basic() : a.job.options;
  const WarpRows<kThreads> rows(a.job.count, chunks);
  if (rows.count <= 0) return;

  const Axes summed = batch.others(a.kept);
  const uint32_t first_view = batch.view_of(rows.item, a.kept);
  const uint32_t members = kCase == Case::kOneView ? 1 : batch.count(summed);
  RestRows<K> rests(warp_element(storage), rows.count, a.scene.rest.precision);
  WarpCameras& cameras = warp_element(warp_cameras);
  const auto view_at = [&](uint32_t member) { return first_view + batch.view_of(member, summed); };
  RowGradient<K> d_row{};
  EllipsoidGradient d_ellipsoid{};
  SceneRow input{};
  Ellipsoid ellipsoid{};
  const char* rest_source = nullptr;
  bool is_loaded = false, has_mattered = false;

  auto next = a.source.load(batch, options, first_view, rows.own());
  for (uint32_t member = 0; member < members; ++member) {
    if (!kIsBasic && member > 0) next = a.source.load(batch, options, view_at(member), rows.own());
    const WarpCameras::Placed& placed = cameras.at(member, members, a.cameras, batch, view_at);
    const auto d = next;
    if (kIsBasic && member + 1 < members)
      next = a.source.load(batch, options, view_at(member + 1), rows.own());
    const bool matters = rows.has_own() && d.matters();
    if (!ballot(matters)) continue;
    has_mattered |= matters;

    if (!is_loaded) rest_source = rest_of<K>(a.scene, batch, view_at(member), rows.first);
    rests.request(rest_source, matters);
    if (!is_loaded && (matters || (kIsBasic && members > 1))) {
      input = load_row(a.scene, a.job, view_at(member), rows.own());
      ellipsoid = activate(input.gaussian);
    }
    is_loaded = kIsBasic;

    Camera d_camera{};
    if (matters)
      project_backward(input.gaussian, ellipsoid, Camera{placed.camera}, a.job.size, options, d,
                       d_ellipsoid, d_camera);
    const void* rest = rests.wait();
    if (matters) {
      add_color_gradient(a, input.base, rest, placed.camera, ellipsoid.mean - placed.position,
                         d.color(), d_row.colors, d_ellipsoid.mean, d_camera);
    }
    if constexpr (!kIsBasic) {
      if (matters) d_row.gaussian = d_row.gaussian + activate_backward(input.gaussian, d_ellipsoid);
      d_ellipsoid = {}, input = {}, ellipsoid = {};
      static_assert(CameraParts::kRows == kWarp && MomentRows::kRun == kWarp);
      add_from_warp(a.d_cameras, batch, view_at(member), d_camera,
                    kCase == Case::kInParts ? a.part_offset(rows.first) : 0);
    }
  }

  if (kIsBasic && has_mattered) d_row.gaussian = activate_backward(input.gaussian, d_ellipsoid);
  if (rows.has_own())
    store_row(a.d_scene, batch, options, first_view, rows.own(), d_row.gaussian, d_row.colors[0]);
  if constexpr (K > 1) {
    if (a.d_scene.rest)
      rests.store(rest_of<K>(a.d_scene, batch, first_view, rows.first), a.d_scene.rest.precision,
                  d_row.colors);
  }
}

}  // namespace

template <class Source>
void project_backward(Device& device, const ProjectBackwardArguments<Source>& a) {
  const uint32_t chunks = divide_up(a.job.count, kThreads);
  const bool is_basic = a.job.options.is_basic() && !a.d_cameras && !(a.scene.axes() & ~a.kept);
  with_coefficients(a.job.coefficients, [&](auto k) {
    constexpr int K = decltype(k)::value;
    // The public `project` is seldom used one view at a time, so it goes without that kernel.
    constexpr Case kAlone = std::is_same_v<Source, FromMoments> ? Case::kOneView : Case::kBasic;
    launch(device,
           a.d_cameras && a.part_stride ? project_backward_kernel<K, Case::kInParts, Source>
           : !is_basic                  ? project_backward_kernel<K, Case::kAny, Source>
           : a.job.batch.others(a.kept) ? project_backward_kernel<K, Case::kBasic, Source>
                                        : project_backward_kernel<K, kAlone, Source>,
           int64_t{chunks} * a.job.batch.count(a.kept), kThreads, a, chunks);
  });
}

template void project_backward(Device&, const ProjectBackwardArguments<FromMoments>&);
template void project_backward(Device&, const ProjectBackwardArguments<FromSplatArrays>&);

}  // namespace jax_splat
