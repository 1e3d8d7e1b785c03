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
SPLAT_DEVICE void add_from_warp(const CameraArrays& d_cameras, const Batch& batch,
                                const Options& options, uint32_t view,
                                const Camera<float>& d_camera, int64_t offset) {
  float* own_address = nullptr;
  float own_sum = 0;
  int next_lane = 0;
  const auto flush = [&] {
    if (own_address) atomicAdd(own_address + offset, own_sum);
    own_address = nullptr, next_lane = 0;
  };
  add_camera(d_cameras, batch, options, view, d_camera, [&](float* address, float value) {
    if (next_lane == kWarp) flush();
    const float sum = warp_sum(value);
    if (lane_id() == next_lane++) own_address = address, own_sum = sum;
  });
  flush();
}

// The lanes of one part sum its gradient together, unless they are too few for that to pay.
SPLAT_DEVICE void add_from_warp(const MotionGradient& to, const Batch& batch, uint32_t view,
                                int32_t part, const Affine<float>& d) {
  constexpr int kFewLanes = 4;
  const uint32_t peers = __match_any_sync(kAllLanes, part);
  const bool is_alone = __popc(peers) <= kFewLanes;
  if (part >= 0 && is_alone) to.add(batch, view, part, d);
  const auto terms = top_rows(d);
  for (uint32_t waiting = ballot(part >= 0 && !is_alone); waiting;) {
    const int32_t next = __shfl_sync(kAllLanes, part, __ffs(waiting) - 1);
    float own = 0;
    SPLAT_UNROLL
    for (int i = 0; i < to.kNumbers; ++i) {
      const float sum = warp_sum(part == next ? terms.at[i] : 0.0f);
      own = lane_id() == i ? sum : own;
    }
    if (lane_id() < to.kNumbers) to.add(batch, view, next, lane_id(), own);
    waiting &= ~ballot(part == next);
  }
}

// What a kernel may assume about the views that it sums.
enum class Views {
  kAny,
  kOneScene,  // It keeps the Gaussian in registers, and reads one view ahead.
  kOne,
};

// The most that spill few registers.
constexpr int resident_blocks(int coefficients, uint32_t features, Views views) {
  if (views == Views::kAny) return 2;
  if (features & kCameraGradient) return 3;
  return views == Views::kOne || coefficients <= 4 ? 4 : 3;
}

template <int K, uint32_t kFeatures, Views kViews, class Source>
__global__ void __launch_bounds__(kThreads, resident_blocks(K, kFeatures, kViews))
    project_backward_kernel(const __grid_constant__ ProjectBackwardArguments<Source> a,
                            uint32_t chunks) {
  await_previous_kernel();
  constexpr bool kKeepsRow = kViews != Views::kAny;
  __shared__ typename RestRows<K>::Storage storage[kThreads / kWarp];
  __shared__ WarpCameras warp_cameras[kThreads / kWarp];
  const Batch& batch = a.job.batch;
  const Options options = a.job.options.template with_only<kFeatures>();
  const WarpRows<kThreads> rows(a.job.count, chunks);
  if (rows.count <= 0) return;

  const Axes summed = batch.others(a.kept);
  const uint32_t first_view = batch.view_of(rows.item, a.kept);
  const uint32_t members = kViews == Views::kOne ? 1 : batch.count(summed);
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
    if (!kKeepsRow && member > 0) next = a.source.load(batch, options, view_at(member), rows.own());
    const PlainCamera& camera = cameras.at(member, members, a.cameras, batch, view_at);
    const auto d = next;
    if (kKeepsRow && member + 1 < members)
      next = a.source.load(batch, options, view_at(member + 1), rows.own());
    const bool matters = rows.has_own() && d.matters();
    if (!ballot(matters)) continue;
    has_mattered |= matters;

    if (!is_loaded) rest_source = rest_of<K>(a.scene, batch, view_at(member), rows.first);
    rests.request(rest_source, matters);
    if (!is_loaded && (matters || (kKeepsRow && members > 1))) {
      input = load_row(a.scene, a.job, view_at(member), rows.own());
      ellipsoid = activate(input.gaussian);
    }
    is_loaded = kKeepsRow;

    const uint32_t view = view_at(member);
    const int32_t part =
        options.has_motion && matters ? part_of(a.motion, a.job, view, rows.own()) : -1;
    const auto own = [&] { return load_view(camera, a, batch, options, view, part); };
    View<float> d_view{};
    RowBackward backward(a.job.size, options,
                         kFeatures & kCameraGradient ? a.d_cameras : CameraArrays{}, d_ellipsoid,
                         d_view);
    if (matters) backward.through_footprint(own(), input.gaussian, ellipsoid, d);
    const void* rest = rests.wait();
    if (matters) {
      backward.through_color(own(), ellipsoid.mean, [&](Vec3 sight) {
        return color_backward(a, input.base, rest, sight, d.color(), d_row.colors);
      });
    }
    if constexpr (!kKeepsRow) {
      if (matters) d_row.gaussian = d_row.gaussian + activate_backward(input.gaussian, d_ellipsoid);
      d_ellipsoid = {}, input = {}, ellipsoid = {};
    }
    static_assert(CameraParts::kRows == kWarp && MomentRows::kRun == kWarp);
    if constexpr (kFeatures & kCameraGradient)
      add_from_warp(a.d_cameras, batch, options, view, d_view.camera, a.part_offset(rows.first));
    if (options.has_motion && a.d_motion.matrices)
      add_from_warp(a.d_motion, batch, view, part, d_view.motion);
  }

  if (kKeepsRow && has_mattered) d_row.gaussian = activate_backward(input.gaussian, d_ellipsoid);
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
  const uint32_t features = a.features();
  const bool is_one_view = !a.job.batch.others(a.kept), is_one_scene = !(a.scene.axes() & ~a.kept);
  with_coefficients(a.job.coefficients, [&](auto k) {
    constexpr int K = decltype(k)::value;
    auto kernel = project_backward_kernel<K, kAllProjected, Views::kAny, Source>;
    if (features == 0 && is_one_scene)
      kernel = project_backward_kernel<K, 0, Views::kOneScene, Source>;
    // These are what training runs. The public `project` goes without them.
    if constexpr (std::is_same_v<Source, FromMoments>) {
      constexpr uint32_t kPinhole = kOutputs | kCameraGradient, kCamera = kOptics | kCameraGradient;
      if (features == kTracing && is_one_view) {
        kernel = project_backward_kernel<K, kTracing, Views::kOne, Source>;
      } else if (features & kTracing) {
        kernel = project_backward_kernel<K, kAllFeatures, Views::kAny, Source>;
      } else if (features == 0 && is_one_view) {
        kernel = project_backward_kernel<K, 0, Views::kOne, Source>;
      } else if (features == kOptics && is_one_view) {
        kernel = project_backward_kernel<K, kOptics, Views::kOne, Source>;
      } else if ((features & ~kCamera) == 0 && is_one_view) {
        kernel = project_backward_kernel<K, kCamera, Views::kOne, Source>;
      } else if (features != 0 && (features & ~kPinhole) == 0) {
        kernel = project_backward_kernel<K, kPinhole, Views::kAny, Source>;
      }
    }
    launch(device, kernel, int64_t{chunks} * a.job.batch.count(a.kept), kThreads, a, chunks);
  });
}

template void project_backward(Device&, const ProjectBackwardArguments<FromMoments>&);
template void project_backward(Device&, const ProjectBackwardArguments<FromSplatArrays>&);

}  // namespace jax_splat
