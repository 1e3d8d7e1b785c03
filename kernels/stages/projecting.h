// Projection's work on one row, and the places that its results go to.
//
// Inside `render` these are the records that blending reads. Only the public `project` pays for the
// separate arrays of `Splats`.
#pragma once

#include <type_traits>

#include "footprints/reach.h"
#include "math/harmonics.h"
#include "stages/projection.h"
#include "stages/rows.h"

namespace jax_splat {

struct ToRecords {
  Binned binned;
  Batched<Box> boxes;
  Batched<uint32_t> depth_keys;

  SPLAT_INLINE void store(const Job& job, const Options& options, uint32_t view, uint32_t row,
                          const Projection& p, Vec3 color) const {
    Box box = Box::empty(p.status);
    if (p.status == CullStatus::kVisible) {
      const Record record = make_record(p, color);
      const Viewport viewport = job.viewport(view);
      box = WrappedReach(record.splat, viewport.origin, options.wraps ? job.period(view) : 0)
                .box(viewport.drawn);
      binned.records[view][row] = record;
      store_quads(binned.extras[view], row, extra_quads(options.extras), p.extras);
      store_quads(binned.traces[view], row, options.trace_quads(), p.trace);
      depth_keys[view][row] = depth_key(p.depth);
    }
    boxes[view][row] = box;
  }
};

// Wide colours are left to Python, since they pass through unchanged.
struct ToSplatArrays {
  SplatArrays splats;
  Batched<int32_t> radii;
  Batched<bool> invalid;

  SPLAT_INLINE void store(const Job&, const Options& options, uint32_t view, uint32_t row,
                          const Projection& projection, Vec3 color) const {
    constexpr float kLargestRadius = 2147483520.0f;  // The last float below 2³¹.
    const bool is_visible = projection.status == CullStatus::kVisible;
    const Projection p = is_visible ? projection : Projection{};
    splats.store(
        options, view, row,
        {p.mean, options.is_whitened ? bit_cast<Symmetric2>(p.whitening) : conic(p.whitening),
         p.opacity, is_visible ? color : Vec3{}, p.depth,
         options.is_whitened ? p.slope : transposed_times(p.whitening, p.slope), p.extras});
    radii[view][2 * row] = min(p.radii.x, kLargestRadius);
    radii[view][2 * row + 1] = min(p.radii.y, kLargestRadius);
    invalid[view][row] = projection.status == CullStatus::kInvalid;
  }
};

template <class Sink>
struct ProjectArguments : Inputs {
  Job job;
  Sink sink;

  // How many views in a row share a scene.
  SPLAT_INLINE uint32_t run_length() const {
    const Axes axes = scene.axes();
    return job.batch.count((axes - 1) & ~axes);
  }
};

// A row in one view, up to its colour.
struct Unshaded {
  Projection projection;
  Vec3 sight;
};

SPLAT_INLINE Unshaded project_row(const Inputs& inputs, const Job& job, const Options& options,
                                  const PlainCamera& camera, uint32_t view, uint32_t row,
                                  const Gaussian& gaussian, const Ellipsoid& ellipsoid) {
  const int32_t part = options.has_motion ? part_of(inputs.motion, job, view, row) : -1;
  const View<float> own = load_view(camera, inputs, job.batch, options, view, part);
  const Placement<float> placed = place(own, ellipsoid.mean, job.size, options);
  return {project(gaussian, ellipsoid, placed, own.camera.intrinsics,
                  load_bounds(inputs.cameras, job, options, view), options),
          placed.sight};
}

// Cuts a job's views into pieces that share a scene, each run into `shares` of them.
struct ViewPieces {
  uint32_t first_run, runs, run_length, shares, share_length;

  struct Piece {
    uint32_t begin, end;  // May be empty.
  };

  template <class Sink, class SharesFor>
  static ViewPieces of(const ProjectArguments<Sink>& a, SharesFor shares_for) {
    const uint32_t length = a.run_length(), first = a.job.first_view / length;
    const uint32_t runs = divide_up(a.job.first_view + a.job.views, length) - first;
    const uint32_t most = min(length, a.job.views);
    const uint32_t share_length = divide_up<int64_t>(most, shares_for(runs));
    return {first, runs, length, divide_up(most, share_length), share_length};
  }

  SPLAT_INLINE uint32_t count() const { return runs * shares; }

  SPLAT_INLINE Piece at(const Job& job, uint32_t index) const {
    const uint32_t run = shares == 1 ? index : index / shares,
                   start = (first_run + run) * run_length;
    const uint32_t begin = max(start, job.first_view) + (index - run * shares) * share_length;
    return {begin, min(begin + share_length, min(start + run_length, job.first_view + job.views))};
  }
};

// `rest` is this row's harmonics, which like wide colours are read only if the row is visible.
template <int K, class Sink>
SPLAT_INLINE void shade_and_store(const ProjectArguments<Sink>& a, const Options& options,
                                  uint32_t view, uint32_t row, Unshaded unshaded, Vec3 base,
                                  const void* rest) {
  Projection& projection = unshaded.projection;
  Vec3 color = base;
  if (projection.status == CullStatus::kVisible) {
    if (K > 1 || a.job.coefficients > 0) {
      color = with_stored_type(a.scene.rest.precision, [&](auto stored) SPLAT_LAMBDA {
        return shade<K>(base, static_cast<const decltype(stored)*>(rest), unshaded.sight);
      });
    }
    const bool is_valid = K == 1 && a.job.is_wide() ? is_row_finite(a.scene.colors, a.job.batch,
                                                                    view, row, a.job.channels)
                                                    : is_finite(color);
    if (!is_valid) projection.status = CullStatus::kInvalid;
  }
  a.sink.store(a.job, options, view, row, projection, color);
}

// Calls `run` with the number of coefficients as a constant. Plain colours go with 1.
SPLAT_HOST_OR_DEVICE_VISITOR
template <class Run>
SPLAT_INLINE void with_coefficients(int coefficients, Run run) {
  switch (coefficients) {
    case 4:
      return run(std::integral_constant<int, 4>{});
    case 9:
      return run(std::integral_constant<int, 9>{});
    case 16:
      return run(std::integral_constant<int, 16>{});
    default:
      return run(std::integral_constant<int, 1>{});
  }
}

}  // namespace jax_splat
