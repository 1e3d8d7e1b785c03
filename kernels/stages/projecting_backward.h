// The derivative of projection for one row, and the places that its gradients come from.
#pragma once

#include "stages/motion_gradient.h"
#include "stages/placement_backward.h"
#include "stages/projecting.h"

namespace jax_splat {

// A source's `load` gives a row with `matters()`, `color()`, and what `project_backward` needs.
struct FromMoments {
  Sums sums;

  struct Row {
    static constexpr bool kMayTrace = true;

    Moments moments;
    ExtraValues d_extras;
    TraceMoments trace;

    // Rows that are culled, invalid or hidden were never added to.
    SPLAT_INLINE bool matters() const {
      return !(is_zero(moments) & is_zero(d_extras) & is_zero(trace.w) & is_zero(trace.filter));
    }
    SPLAT_INLINE Vec3 color() const { return moments.values.color; }
    SPLAT_INLINE Projected::Gradient gradient(Whitening whitening, float, Vec2 slope) const {
      return Projected::gradient_from(moments, whitening, slope);
    }
    SPLAT_INLINE Projected::Gradient gradient(const Record& record) const {
      return gradient((1 / kExponentScale) * record.splat.whitening, 0,
                      kExponentScale * record.values.slope);
    }
  };

  SPLAT_INLINE Row load(const Batch&, const Options& options, uint32_t view, uint32_t row) const {
    return {sums.moments.at(view, row),
            load_quads<ExtraValues>(sums.extras[view], row, extra_quads(options.extras)),
            options.is_traced() ? sums.traces[view][row] : TraceMoments{}};
  }
};

struct FromSplatArrays {
  Batched<int32_t> radii;
  SplatArrays cotangents;  // All float32.

  struct Row {
    static constexpr bool kMayTrace = false;

    bool is_visible, is_whitened;
    Vec2 d_mean;
    Symmetric2 d_conic;
    float d_opacity;
    Vec3 d_color;
    float d_depth;
    Vec2 d_slope;
    ExtraValues d_extras;

    SPLAT_INLINE bool matters() const { return is_visible; }
    SPLAT_INLINE Vec3 color() const { return d_color; }
    SPLAT_INLINE Projected::Gradient gradient(Whitening whitening, float opacity, Vec2) const {
      if (is_whitened) return {d_mean, d_conic, d_opacity * opacity, d_depth, d_slope};
      return {d_mean, conic_backward(whitening, d_conic), d_opacity * opacity, d_depth,
              whitening * d_slope};
    }
  };

  SPLAT_INLINE Row load(const Batch& batch, const Options& options, uint32_t view,
                        uint32_t row) const {
    const auto get = [&](const Floats& array, auto zero) SPLAT_LAMBDA {
      return array ? reinterpret_cast<const decltype(zero)*>(array.at(batch, view))[row] : zero;
    };
    const SplatArrays& d = cotangents;
    Row loaded{radii.at(batch, view)[2 * row] > 0,
               options.is_whitened,
               get(d.means, Vec2{}),
               get(d.conics, Symmetric2{}),
               get(d.opacities, float{}),
               get(d.colors, Vec3{}),
               get(d.depths, float{}),
               options.is_sloped() ? get(d.slopes, Vec2{}) : Vec2{}};
    for_each_extra(options.extras, [&](auto output, int index, int first) SPLAT_LAMBDA {
      loaded.d_extras.set(first, get(d.extras[index], typename decltype(output)::Value{}));
    });
    return loaded;
  }
};

// Every array in `d_scene` is full on the `kept` axes and is summed over the others. Wide colours
// are not among them.
template <class Source>
struct ProjectBackwardArguments : Inputs {
  Job job;
  Source source;
  Axes kept;
  SceneArrays d_scene;
  CameraArrays d_cameras;   // Cleared beforehand, and added to.
  int64_t part_stride;      // Of the `CameraParts` that `d_cameras` is the first of, or else 0.
  MotionGradient d_motion;  // Also cleared beforehand.

  uint32_t features() const { return job.options.features() | (d_cameras ? kCameraGradient : 0); }

  SPLAT_INLINE int64_t part_offset(uint32_t row) const {
    return row / CameraParts::kRows * part_stride;
  }
};

template <int K>
struct RowGradient {
  Gaussian gaussian;
  Vec3 colors[K];
};

// One view's part of a row's gradient. It is found in two steps, so that the harmonics can be on
// their way from memory during the first.
class RowBackward {
 public:
  // `d_cameras` says which of the camera's gradients are wanted. It adds to the last two arguments.
  SPLAT_INLINE RowBackward(ImageSize size, const Options& options, const CameraArrays& d_cameras,
                           EllipsoidGradient& d_ellipsoid, View<float>& d_view)
      : size_(size),
        options_(options),
        wanted_(d_cameras.distortions        ? kUndistortedNumbers + options.distortions
                : d_cameras.has_intrinsics() ? kUndistortedNumbers
                                             : kPointNumbers),
        wants_shutter_(d_cameras.shutters),
        d_ellipsoid_(d_ellipsoid),
        d_intrinsics_(d_view.camera.intrinsics),
        placement_(options, d_ellipsoid.mean, d_view) {}

  template <class SourceRow>
  SPLAT_INLINE void through_footprint(const View<float>& view, const Gaussian& gaussian,
                                      const Ellipsoid& ellipsoid, const SourceRow& d) {
    const Placement<float> placed = place(view, gaussian.mean, size_, options_);
    time_ = placed.time;
    const Placement<float> d_placed =
        project_backward(gaussian, ellipsoid, placed, view.camera.intrinsics, size_, options_, d,
                         wanted_, d_ellipsoid_, d_intrinsics_);
    placement_.add_frame(view, gaussian.mean, time_, d_placed.point, d_placed.linear);
  }

  // `shade(sight)` adds to the gradient of the colours, and gives that of `sight`.
  template <class Shade>
  SPLAT_INLINE void through_color(const View<float>& view, Vec3 mean, Shade shade) {
    placement_.add_sight(view, mean, time_, shade(place_at(time_, view, mean, options_).sight));
    placement_.finish(view, mean, time_, size_, wanted_, wants_shutter_);
  }

 private:
  const ImageSize size_;
  const Options& options_;
  const int wanted_;
  const bool wants_shutter_;
  EllipsoidGradient& d_ellipsoid_;
  Intrinsics<float>& d_intrinsics_;
  PlacementBackward placement_;
  float time_ = 0;
};

// Adds to `d_colors`, and returns the gradient of `sight`.
template <int K, class Source>
SPLAT_INLINE Vec3 color_backward(const ProjectBackwardArguments<Source>& a, Vec3 base,
                                 const void* rest, Vec3 sight, Vec3 d_color, Vec3 (&d_colors)[K]) {
  if (K == 1 && a.job.coefficients == 0) return d_colors[0] = d_colors[0] + d_color, Vec3{};
  const Vec3 d_sight = with_stored_type(a.scene.rest.precision, [&](auto stored) SPLAT_LAMBDA {
    return shade_backward<K>(base, static_cast<const decltype(stored)*>(rest), sight, d_color,
                             d_colors);
  });
  return K > 1 ? d_sight : Vec3{};
}

}  // namespace jax_splat
