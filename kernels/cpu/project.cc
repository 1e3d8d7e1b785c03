// Projection and its derivative. A task owns a run of rows and loops over the views that share
// them, so that the rows stay in cache and each gradient is written once.
#include "cpu/device.h"

namespace jax_splat {
namespace {

// Small enough that a task's gradients, 236 bytes a row, fit on the stack and in the L2 cache.
constexpr int kChunkRows = 256;

template <int K, class Sink>
void project_rows(const ProjectArguments<Sink>& a, uint32_t item, uint32_t begin, uint32_t end) {
  const Batch& batch = a.job.batch;
  const Axes shared = batch.others(a.scene.axes());
  const uint32_t first_view = batch.view_of(item, a.scene.axes());
  Ellipsoid ellipsoids[kChunkRows];
  for (uint32_t row = begin; row < end; ++row) {
    ellipsoids[row - begin] = activate(load_gaussian(a.scene, batch, first_view, row));
  }
  for (uint32_t member = 0; member < batch.count(shared); ++member) {
    const uint32_t view = first_view + batch.view_of(member, shared);
    const Camera camera = load_camera(a.cameras, batch, view);
    const Vec3 eye = position(camera);
    // Two short loops overlap more rows in the processor than one long one.
    Projection projections[kChunkRows];
    for (uint32_t i = 0; i < end - begin; ++i) {
      projections[i] = project(ellipsoids[i], camera, a.job.size, a.job.options);
    }
    const Vec3* bases = &row_of<Vec3>(a.scene.colors, batch, view, begin);
    const float* rests = rest_of<K>(a.scene, batch, view, begin);
    for (uint32_t i = 0; i < end - begin; ++i) {
      shade_and_store<K>(a, view, begin + i, projections[i], bases[i], rests + i * rest_floats(K),
                         ellipsoids[i].mean - eye);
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
  RowGradient<K> d_rows[kChunkRows] = {};
  for (uint32_t member = 0; member < batch.count(summed); ++member) {
    const uint32_t view = first_view + batch.view_of(member, summed);
    const Camera camera = load_camera(a.cameras, batch, view);
    Camera d_camera{};
    for (uint32_t row = begin; row < end; ++row) {
      const auto d = a.source.load(batch, view, row);
      if (!d.matters()) continue;
      const Gaussian gaussian = load_gaussian(a.scene, batch, view, row);
      add_shape_gradient(a.job, gaussian, camera, d, d_rows[row - begin], d_camera);
      add_color_gradient(gaussian.mean, row_of<Vec3>(a.scene.colors, batch, view, row),
                         rest_of<K>(a.scene, batch, view, row), camera, d.color(),
                         d_rows[row - begin], d_camera);
    }
    add_camera(a.d_cameras, batch, view, d_camera, add_atomically);
  }
  for (uint32_t row = begin; row < end; ++row) {
    const RowGradient<K>& d = d_rows[row - begin];
    store_gaussian(a.d_scene, batch, first_view, row, d.gaussian, d.colors.coefficients[0]);
    if (K > 1 && a.d_scene.rest) {
      memcpy(rest_of<K>(a.d_scene, batch, first_view, row), d.colors.coefficients + 1,
             rest_floats(K) * sizeof(float));
    }
  }
}

}  // namespace

template <class Sink>
void project(Device& device, const ProjectArguments<Sink>& a) {
  with_coefficients(a.scene.coefficients, [&](auto k) {
    parallel_for_rows(device, a.job.batch.count(a.scene.axes()), a.job.count, kChunkRows,
                      [&](uint32_t item, uint32_t begin, uint32_t end) {
                        project_rows<decltype(k)::value>(a, item, begin, end);
                      });
  });
}

template <class Source>
void project_backward(Device& device, const ProjectBackwardArguments<Source>& a) {
  with_coefficients(a.scene.coefficients, [&](auto k) {
    parallel_for_rows(device, a.job.batch.count(a.kept), a.job.count, kChunkRows,
                      [&](uint32_t group, uint32_t begin, uint32_t end) {
                        project_rows_backward<decltype(k)::value>(a, group, begin, end);
                      });
  });
}

template void project(Device&, const ProjectArguments<ToDrawing>&);
template void project(Device&, const ProjectArguments<ToSplatArrays>&);
template void project_backward(Device&, const ProjectBackwardArguments<FromMoments>&);
template void project_backward(Device&, const ProjectBackwardArguments<FromSplatArrays>&);

}  // namespace jax_splat
