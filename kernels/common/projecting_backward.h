// The derivative of projection for one row, and the places that its gradients come from.
#pragma once

#include "common/projecting.h"
#include "common/repeatable.h"

namespace jax_splat {

// A source's `load` gives a row with `matters()`, `color()` and a call for `project_backward`.
struct FromMoments {
  Sums sums;

  struct Row {
    Moments moments;
    Vec3 d_normal;

    // Rows that are culled, invalid or hidden were never added to.
    SPLAT_INLINE bool matters() const { return !(is_zero(moments) & is_zero(d_normal)); }
    SPLAT_INLINE Vec3 color() const { return moments.paint.color; }
    SPLAT_INLINE ProjectionGradient operator()(Whitening whitening, float, Vec2 slope) const {
      return gradient_from(moments, d_normal, whitening, slope);
    }
    SPLAT_INLINE ProjectionGradient gradient_of(const Record& record) const {
      return (*this)((1 / kExponentScale) * record.splat.whitening, 0,
                     kExponentScale * record.paint.slope);
    }
  };

  SPLAT_INLINE Row load(const Batch&, const Options& options, uint32_t view, uint32_t row) const {
    return {sums.moments[view][row], options.normal ? sums.normals[view][row].direction : Vec3{}};
  }
};

struct FromSplatArrays {
  Batched<int32_t> radii;
  SplatArrays cotangents;  // All float32.

  struct Row {
    bool is_visible;
    Vec2 d_mean;
    Symmetric2 d_conic;
    float d_opacity;
    Vec3 d_color;
    float d_depth;
    Vec2 d_slope;
    Vec3 d_normal;

    SPLAT_INLINE bool matters() const { return is_visible; }
    SPLAT_INLINE Vec3 color() const { return d_color; }
    SPLAT_INLINE ProjectionGradient operator()(Whitening whitening, float opacity, Vec2) const {
      return {d_mean,
              conic_backward(whitening, d_conic),
              d_opacity * opacity,
              d_depth,
              whitening * d_slope,
              d_normal};
    }
  };

  SPLAT_INLINE Row load(const Batch& batch, const Options& options, uint32_t view,
                        uint32_t row) const {
    const auto get = [&](const Floats& array, auto zero) {
      return array ? reinterpret_cast<const decltype(zero)*>(array.at(batch, view))[row] : zero;
    };
    const SplatArrays& d = cotangents;
    return {radii.at(batch, view)[2 * row] > 0,
            get(d.means, Vec2{}),
            get(d.conics, Symmetric2{}),
            get(d.opacities, float{}),
            get(d.colors, Vec3{}),
            get(d.depths, float{}),
            options.is_sloped() ? get(d.slopes, Vec2{}) : Vec2{},
            options.normal ? get(d.normals, Vec3{}) : Vec3{}};
  }
};

// Every array in `d_scene` is full on the `kept` axes and is summed over the others. Wide colours
// are not among them.
template <class Source>
struct ProjectBackwardArguments {
  Job job;
  SceneArrays scene;
  CameraArrays cameras;
  Source source;
  Axes kept;
  SceneArrays d_scene;
  CameraArrays d_cameras;  // Cleared beforehand, and added to.
  int64_t part_stride;     // Of the `CameraParts` that `d_cameras` is the first of, or else 0.

  SPLAT_INLINE int64_t part_offset(uint32_t row) const {
    return row / CameraParts::kRows * part_stride;
  }
};

template <int K>
struct RowGradient {
  Gaussian gaussian;
  Vec3 colors[K];
};

// Adds one view's part, through the colour, to the last three arguments. `ray` is from the camera
// to the mean.
template <int K>
SPLAT_INLINE void add_color_gradient(const SceneArrays& scene, Vec3 base, const void* rest,
                                     const Camera& camera, Vec3 ray, Vec3 d_color,
                                     Vec3 (&d_colors)[K], Vec3& d_mean, Camera& d_camera) {
  if (K == 1 && scene.coefficients == 0) {
    d_colors[0] = d_colors[0] + d_color;
    return;
  }
  const Vec3 d_ray = with_stored_type(scene.rest.precision, [&](auto stored) SPLAT_LAMBDA {
    return shade_backward<K>(base, static_cast<const decltype(stored)*>(rest), ray, d_color,
                             d_colors);
  });
  if constexpr (K > 1) {
    d_mean = d_mean + d_ray;
    position_backward(camera, -d_ray, d_camera);
  }
}

}  // namespace jax_splat
