// Projection and its derivative. A task owns a run of rows and loops over the views that share
// them, so that the rows stay in cache and each gradient is written once.
#include "cpu/device.h"

namespace jax_splat {
namespace {

// Small enough that a task's gradients, 236 bytes a row, fit on the stack and in the L2 cache.
constexpr int kChunkRows = 256;

// Enough to share out evenly among the cores of a large machine.
constexpr int64_t kTasksToFill = 128;

template <int K, class Sink>
void project_rows(const ProjectArguments<Sink>& a, ViewPieces::Piece views, uint32_t begin,
                  uint32_t end) {
  const Job& job = a.job;
  if (views.begin >= views.end) return;
  SceneRow rows[kChunkRows];
  Ellipsoid ellipsoids[kChunkRows];
  for (uint32_t i = 0; i < end - begin; ++i) {
    rows[i] = load_row(a.scene, job, views.begin, begin + i);
    ellipsoids[i] = activate(rows[i].gaussian);
  }
  for (uint32_t view = views.begin; view < views.end; ++view) {
    const Camera camera = load_camera(a.cameras, job.batch, view);
    const Vec3 eye = position(camera);
    // Short loops overlap more rows in the processor than one long one.
    Projection projections[kChunkRows];
    for (uint32_t i = 0; i < end - begin; ++i) {
      projections[i] = project(rows[i].gaussian, ellipsoids[i], camera, job.size, job.options);
    }
    for (uint32_t i = 0; i < end - begin; ++i) {
      shade_and_store<K>(a, job.options, view, begin + i, projections[i], rows[i].base,
                         rest_of<K>(a.scene, job.batch, view, begin + i), ellipsoids[i].mean - eye);
    }
  }
}

void add_atomically(float* to, float value) {
  float seen, sum;
  __atomic_load(to, &seen, __ATOMIC_RELAXED);
  do {
    sum = seen + value;
  } while (!__atomic_compare_exchange(to, &seen, &sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
}

template <int K, class Source>
void project_rows_backward(const ProjectBackwardArguments<Source>& a, uint32_t group,
                           uint32_t begin, uint32_t end) {
  const Batch& batch = a.job.batch;
  const Axes summed = batch.others(a.kept);
  const uint32_t first_view = batch.view_of(group, a.kept);
  RowGradient<K> d_rows[kChunkRows];
  memset(d_rows, 0, (end - begin) * sizeof(d_rows[0]));
  for (uint32_t member = 0; member < batch.count(summed); ++member) {
    const uint32_t view = first_view + batch.view_of(member, summed);
    const Camera camera = load_camera(a.cameras, batch, view);
    const Vec3 eye = position(camera);
    Camera d_camera{};
    for (uint32_t row = begin; row < end; ++row) {
      const auto d = a.source.load(batch, a.job.options, view, row);
      if (!d.matters()) continue;
      const SceneRow input = load_row(a.scene, a.job, view, row);
      RowGradient<K>& d_row = d_rows[row - begin];
      EllipsoidGradient d_ellipsoid{};
      project_backward(input.gaussian, activate(input.gaussian), camera, a.job.size, a.job.options,
                       d, d_ellipsoid, d_camera);
      add_color_gradient(a, input.base, rest_of<K>(a.scene, batch, view, row), camera,
                         input.gaussian.mean - eye, d.color(), d_row.colors, d_ellipsoid.mean,
                         d_camera);
      d_row.gaussian = d_row.gaussian + activate_backward(input.gaussian, d_ellipsoid);
    }
    add_camera(a.d_cameras, batch, view, d_camera,
               [&](float* to, float value) { add_atomically(to + a.part_offset(begin), value); });
  }
  for (uint32_t row = begin; row < end; ++row) {
    const RowGradient<K>& d = d_rows[row - begin];
    store_row(a.d_scene, batch, a.job.options, first_view, row, d.gaussian, d.colors[0]);
    if constexpr (K > 1) {
      store(a.d_scene.rest, batch, first_view, row,
            reinterpret_cast<const Numbers<rest_floats(K)>&>(d.colors[1]));
    }
  }
}

}  // namespace

template <class Sink>
void project(Device& device, const ProjectArguments<Sink>& a) {
  // A small scene shares its cameras out among tasks.
  const int64_t chunks = divide_up<int64_t>(max(a.job.count, 1u), kChunkRows);
  const auto pieces =
      ViewPieces::of(a, [&](int64_t runs) { return divide_up(kTasksToFill, runs * chunks); });
  with_coefficients(a.job.coefficients, [&](auto k) {
    parallel_for_rows(device, pieces.count(), a.job.count, kChunkRows,
                      [&](uint32_t piece, uint32_t begin, uint32_t end) {
                        project_rows<decltype(k)::value>(a, pieces.at(a.job, piece), begin, end);
                      });
  });
}

template <class Source>
void project_backward(Device& device, const ProjectBackwardArguments<Source>& a) {
  const int64_t groups = a.job.batch.count(a.kept);
  // No two tasks may share a part of the camera's gradient, or a run of moments.
  constexpr int64_t kRun = MomentRows::kRun;
  static_assert(kRun == CameraParts::kRows);
  const int64_t chunk =
      clamp<int64_t>(groups * a.job.count / kTasksToFill / kRun * kRun, kRun, kChunkRows);
  with_coefficients(a.job.coefficients, [&](auto k) {
    parallel_for_rows(device, groups, a.job.count, chunk,
                      [&](uint32_t group, uint32_t begin, uint32_t end) {
                        project_rows_backward<decltype(k)::value>(a, group, begin, end);
                      });
  });
}

template void project(Device&, const ProjectArguments<ToRecords>&);
template void project(Device&, const ProjectArguments<ToSplatArrays>&);
template void project_backward(Device&, const ProjectBackwardArguments<FromMoments>&);
template void project_backward(Device&, const ProjectBackwardArguments<FromSplatArrays>&);

}  // namespace jax_splat
