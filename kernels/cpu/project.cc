// Projection and its derivative. A task owns a run of rows and loops over the views that share
// them, so that the rows stay in cache and each gradient is written once.
#include <functional>

#include "cpu/device.h"

namespace jax_splat {
namespace {

// Small enough that a task's gradients, 236 bytes a row, fit on the stack and in the L2 cache.
constexpr int kChunkRows = 256;

// Enough to share out evenly among the cores of a large machine.
constexpr int64_t kTasksToFill = 128;

// The work that does not depend on the harmonics is compiled once. Short loops also overlap more
// rows in the processor than one long one.
template <uint32_t kFeatures>
SPLAT_CALLED_ON_HOST void project_chunk(const Inputs& inputs, const Job& job, uint32_t view,
                                        uint32_t begin, uint32_t count, const SceneRow* rows,
                                        const Ellipsoid* ellipsoids, Unshaded* results) {
  const Options options = job.options.with_only<kFeatures>();
  const PlainCamera camera = load_camera(inputs.cameras, job.batch, view);
  for (uint32_t i = 0; i < count; ++i) {
    results[i] =
        project_row(inputs, job, options, camera, view, begin + i, rows[i].gaussian, ellipsoids[i]);
  }
}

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
    Unshaded unshaded[kChunkRows];
    with_features<0, kAllFeatures>(job.options.features(), [&](auto features) {
      project_chunk<features>(a, job, view, begin, end - begin, rows, ellipsoids, unshaded);
    });
    for (uint32_t i = 0; i < end - begin; ++i) {
      shade_and_store<K>(a, job.options, view, begin + i, unshaded[i], rows[i].base,
                         rest_of<K>(a.scene, job.batch, view, begin + i));
    }
  }
}

// The gradients of the parts that a task has met lately, so that threads seldom meet on a matrix.
class PartSums {
 public:
  PartSums(const MotionGradient& to, const Batch& batch, uint32_t view)
      : to_(to), batch_(batch), view_(view) {
    for (int32_t& part : parts_) part = -1;
  }

  ~PartSums() {
    for (int slot = 0; slot < kSlots; ++slot) flush(slot);
  }

  void add(int32_t part, const Affine<float>& d) {
    const int slot = part % kSlots;
    if (parts_[slot] != part) flush(slot), parts_[slot] = part, sums_[slot] = {};
    sums_[slot] = sums_[slot] + d;
  }

 private:
  static constexpr int kSlots = 32;

  __attribute__((noinline)) void flush(int slot) const {
    if (parts_[slot] >= 0) to_.add(batch_, view_, parts_[slot], sums_[slot]);
  }

  const MotionGradient& to_;
  const Batch& batch_;
  const uint32_t view_;
  int32_t parts_[kSlots];
  Affine<float> sums_[kSlots];
};

// Adds one view's part to the gradient of a row. `shade(sight)` takes the step through the
// colour, so that all numbers of harmonics share one copy of the rest.
template <uint32_t kFeatures, class Source>
SPLAT_CALLED_ON_HOST void add_view(const ProjectBackwardArguments<Source>& a,
                                   const View<float>& view, const Gaussian& gaussian,
                                   const typename Source::Row& d,
                                   const std::function<Vec3(Vec3)>& shade, Gaussian& d_gaussian,
                                   View<float>& d_view) {
  const Options options = a.job.options.template with_only<kFeatures>();
  EllipsoidGradient d_ellipsoid{};
  RowBackward backward(a.job.size, options, a.d_cameras, d_ellipsoid, d_view);
  backward.through_footprint(view, gaussian, activate(gaussian), d);

  backward.through_color(view, gaussian.mean, std::cref(shade));
  d_gaussian = d_gaussian + activate_backward(gaussian, d_ellipsoid);
}

template <int K, class Source>
void project_rows_backward(const ProjectBackwardArguments<Source>& a, uint32_t group,
                           uint32_t begin, uint32_t end) {
  const Batch& batch = a.job.batch;
  const Options& options = a.job.options;
  const Axes summed = batch.others(a.kept);
  const uint32_t first_view = batch.view_of(group, a.kept);
  RowGradient<K> d_rows[kChunkRows];
  memset(d_rows, 0, (end - begin) * sizeof(d_rows[0]));
  for (uint32_t member = 0; member < batch.count(summed); ++member) {
    const uint32_t view = first_view + batch.view_of(member, summed);
    const PlainCamera camera = load_camera(a.cameras, batch, view);
    View<float> d_view{};
    PartSums d_parts(a.d_motion, batch, view);
    for (uint32_t row = begin; row < end; ++row) {
      const auto d = a.source.load(batch, options, view, row);
      if (!d.matters()) continue;
      const SceneRow input = load_row(a.scene, a.job, view, row);
      const int32_t part = part_of(a.motion, a.job, view, row);
      const View<float> own = load_view(camera, a, batch, options, view, part);
      RowGradient<K>& d_row = d_rows[row - begin];
      const auto shade = [&](Vec3 sight) {
        return color_backward(a, input.base, rest_of<K>(a.scene, batch, view, row), sight,
                              d.color(), d_row.colors);
      };
      d_view.motion = {};
      with_features<0, kAllFeatures>(options.features(), [&](auto features) {
        add_view<features>(a, own, input.gaussian, d, std::cref(shade), d_row.gaussian, d_view);
      });
      if (a.d_motion.matrices && part >= 0) d_parts.add(part, d_view.motion);
    }
    add_camera(a.d_cameras, batch, options, view, d_view.camera,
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
