// Projection's work on one row, and the places that its results go to and its gradients come from.
//
// Inside `render` these are the records that blending uses. Only the public `project` pays for the
// separate arrays of `Splats`.
#pragma once

#include <type_traits>

#include "common/rows.h"
#include "math/harmonics.h"

namespace jax_splat {

template <int K, class T>
SPLAT_INLINE T* rest_of(const SceneArrays<T>& scene, const Batch& batch, uint32_t view,
                        int64_t row) {
  return K > 1 ? scene.rest.at(batch, view) + row * rest_floats(K) : nullptr;
}

struct ToDrawing {
  Drawing drawing;
  Batched<Box> boxes;

  SPLAT_INLINE void store(const Job& job, uint32_t view, uint32_t row, const Projection& p,
                          Vec3 color) const {
    Box box = Box::empty(p.fate);
    if (p.fate == Fate::kVisible) {
      const Splat splat = make_splat(p.mean, p.whitening, p.opacity, p.depth);
      box = Reach(splat).box(job.size);
      drawing.splats[view][row] = splat;
      drawing.colors[view][row] = {color, 0};
    }
    boxes[view][row] = box;
  }
};

struct ToSplatArrays {
  SplatArrays<float> splats;
  Batched<int32_t> radii;
  Batched<bool> invalid;

  SPLAT_INLINE void store(const Job& job, uint32_t view, uint32_t row, const Projection& projection,
                          Vec3 color) const {
    constexpr float kLargestRadius = 2147483520.0f;  // The last float below 2³¹.
    const bool is_visible = projection.fate == Fate::kVisible;
    const Projection p = is_visible ? projection : Projection{};
    jax_splat::store(splats.means, job.batch, view, row, p.mean);
    jax_splat::store(splats.conics, job.batch, view, row, conic(p.whitening));
    jax_splat::store(splats.opacities, job.batch, view, row, p.opacity);
    jax_splat::store(splats.colors, job.batch, view, row, is_visible ? color : Vec3{});
    jax_splat::store(splats.depths, job.batch, view, row, p.depth);
    radii[view][2 * row] = lesser(p.radii.x, kLargestRadius);
    radii[view][2 * row + 1] = lesser(p.radii.y, kLargestRadius);
    invalid[view][row] = projection.fate == Fate::kInvalid;
  }
};

template <class Sink>
struct ProjectArguments {
  Job job;
  SceneArrays<const float> scene;
  CameraArrays<const float> cameras;
  Sink sink;
};

// `rest` is this row's harmonics, which are read only if the row is visible.
template <int K, class Sink>
SPLAT_INLINE void shade_and_store(const ProjectArguments<Sink>& a, uint32_t view, uint32_t row,
                                  Projection projection, Vec3 base, const float* rest, Vec3 ray) {
  Vec3 color{};
  if (projection.fate == Fate::kVisible) {
    color = shade<K>(base, rest, ray);
    if (!is_finite(color)) projection.fate = Fate::kInvalid;
  }
  a.sink.store(a.job, view, row, projection, color);
}

// A source's `load` gives a row with `matters()`, `color()` and a call for `project_backward`.
struct FromMoments {
  Batched<Moments> moments;

  struct Row {
    Moments moments;

    // Rows that are culled, invalid or hidden were never added to.
    SPLAT_INLINE bool matters() const { return !is_zero(moments); }
    SPLAT_INLINE Vec3 color() const { return moments.color.rgb; }
    SPLAT_INLINE ProjectionGradient operator()(Whitening whitening, float) const {
      return gradient_from(moments, whitening);
    }
  };

  SPLAT_INLINE Row load(const Batch&, uint32_t view, uint32_t row) const {
    return {moments[view][row]};
  }
};

struct FromSplatArrays {
  Batched<const int32_t> radii;
  SplatArrays<const float> cotangents;

  struct Row {
    bool is_visible;
    Vec2 d_mean;
    Symmetric2 d_conic;
    float d_opacity;
    Vec3 d_color;
    float d_depth;

    SPLAT_INLINE bool matters() const { return is_visible; }
    SPLAT_INLINE Vec3 color() const { return d_color; }
    SPLAT_INLINE ProjectionGradient operator()(Whitening whitening, float opacity) const {
      return {d_mean, conic_backward(whitening, d_conic), d_opacity * opacity, d_depth};
    }
  };

  SPLAT_INLINE Row load(const Batch& batch, uint32_t view, uint32_t row) const {
    return {radii.at(batch, view)[2 * row] > 0,
            jax_splat::load<Vec2>(cotangents.means, batch, view, row),
            jax_splat::load<Symmetric2>(cotangents.conics, batch, view, row),
            jax_splat::load<float>(cotangents.opacities, batch, view, row),
            jax_splat::load<Vec3>(cotangents.colors, batch, view, row),
            jax_splat::load<float>(cotangents.depths, batch, view, row)};
  }
};

// Every array in `d_scene` is full on the `kept` axes and is summed over the others.
template <class Source>
struct ProjectBackwardArguments {
  Job job;
  SceneArrays<const float> scene;
  CameraArrays<const float> cameras;
  Source source;
  Axes kept;
  SceneArrays<float> d_scene;
  CameraArrays<float> d_cameras;  // Cleared beforehand, and added to.
};

template <int K>
struct RowGradient {
  Gaussian gaussian;
  ColorGradient<K> colors;
};

// These two add one view's part to a row's gradient and to the camera's.
template <int K, class SourceRow>
SPLAT_INLINE void add_shape_gradient(const Job& job, const Gaussian& gaussian, const Camera& camera,
                                     const SourceRow& d, RowGradient<K>& d_row, Camera& d_camera) {
  const Ellipsoid ellipsoid = activate(gaussian);
  const EllipsoidGradient d_ellipsoid =
      project_backward(ellipsoid, camera, job.size, job.options, d, d_camera);
  d_row.gaussian = d_row.gaussian + activate_backward(gaussian, ellipsoid, d_ellipsoid);
}

template <int K>
SPLAT_INLINE void add_color_gradient(Vec3 mean, Vec3 base, const float* rest, const Camera& camera,
                                     Vec3 d_color, RowGradient<K>& d_row, Camera& d_camera) {
  const Vec3 d_ray = shade_backward<K>(base, rest, mean - position(camera), d_color, d_row.colors);
  if constexpr (K > 1) {
    d_row.gaussian.mean = d_row.gaussian.mean + d_ray;
    position_backward(camera, -d_ray, d_camera);
  }
}

// Calls `run` with the number of coefficients as a constant.
template <class Run>
void with_coefficients(int coefficients, Run run) {
  switch (coefficients) {
    case 1:
      return run(std::integral_constant<int, 1>{});
    case 4:
      return run(std::integral_constant<int, 4>{});
    case 9:
      return run(std::integral_constant<int, 9>{});
    case 16:
      return run(std::integral_constant<int, 16>{});
    default:
      return run(std::integral_constant<int, kPlainColor>{});
  }
}

}  // namespace jax_splat
