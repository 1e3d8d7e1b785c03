// The tangent of projection, which is the transpose of its derivative. Dual numbers take it through
// the placement, the lens and the extras.
#pragma once

#include "stages/projection.h"

namespace jax_splat {

struct ProjectionTangent {
  Tracing::Gradient footprint;
  ExtraValues extras;
  Vec3 sight;
};

// One visible Gaussian in one view, for any number of tangents.
class Linearizer {
 public:
  SPLAT_INLINE Linearizer(const Gaussian& gaussian, const View<float>& view, ImageSize size,
                          const Options& options)
      : gaussian(gaussian),
        ellipsoid(activate(gaussian)),
        view(view),
        placed(place(view, gaussian.mean, size, options)),
        flat(ellipsoid, placed, view.camera.intrinsics, size, options),
        size_(size),
        options_(options) {}

  // The tangent of the view's `eye` is not read.
  SPLAT_INLINE ProjectionTangent operator()(const Gaussian& t_gaussian,
                                            const View<float>& t_view) const {
    const EllipsoidGradient t = activate_tangent(gaussian, t_gaussian);
    View<Real> moving = dual(view, t_view);
    moving.eye = moving.camera.pose.origin();
    const Vector3<Real> mean = dual(gaussian.mean, t.mean);
    const Placement<Real> place = place_at(time(moving, mean), moving, mean, options_);
    Linearization<Real> linear(place, moving.camera.intrinsics, size_, options_);
    const Vec2 t_pixel = tangent_of(linear.image.pixel);
    if (options_.has_rays) tracing().hold_pinhole(place, linear);

    const auto turning = [&](const Mat3& m) SPLAT_LAMBDA {
      return dual(m, Mat3{cross(t.torque, m.x), cross(t.torque, m.y), cross(t.torque, m.z)});
    };
    const Matrix3<Real> axes = turning(ellipsoid.axes);
    const Projected::Shape::AxesGradient t_shape{tangent_of(linear.in_pixels(axes)),
                                                 tangent_of(axes * linear.to_depth), t.log_scales};
    const float t_depth = depth_of(place.point, options_).tangent;
    Tracing::Gradient footprint = options_.is_traced()
                                      ? tracing().tangent(t_shape, t_depth)
                                      : Tracing::Gradient{flat.shape.tangent(
                                            t_shape, options_.antialias, options_.is_sloped())};
    footprint.mean = tangent_of(linear.image.pixel), footprint.filter = t_pixel;
    footprint.log_opacity += t.log_opacity;
    footprint.depth = t_depth;

    ExtraValues extras{};
    for_each_extra(options_.extras, [&](auto output, int, int first) SPLAT_LAMBDA {
      const Seen<Real> seen = linear.seen(dual(gaussian.log_scales, t.log_scales),
                                          turning(directions(gaussian)), place);
      extras.set(first, tangent_of(output.of(seen)));
    });
    return {footprint, extras, tangent_of(place.sight)};
  }

  SPLAT_INLINE Tracing tracing() const {
    return {flat, depth_of(placed.point, options_), options_};
  }

  const Gaussian gaussian;
  const Ellipsoid ellipsoid;
  const View<float> view;
  const Placement<float> placed;
  const Flattened flat;

 private:
  using Real = Dual<float>;

  // As in `PlacementBackward`, it follows all that moves the row.
  SPLAT_INLINE Real time(const View<Real>& moving, Vector3<Real> mean) const {
    if (!options_.has_shutter || is_clipped(placed.time)) return placed.time;
    const Camera<float>& camera = view.camera;
    const Vector3<Real> point = place_at<Real>(placed.time, moving, mean, options_).point;
    const LensInputs<Real> swept =
        dual(LensInputs<float>{placed.point, camera.intrinsics},
             LensInputs<float>{camera.shutter.velocity_at(placed.point)});
    return {placed.time, row_of<Real>({point, moving.camera.intrinsics}, size_, options_).tangent /
                             (size_.height + row_of(swept, size_, options_).tangent)};
  }

  const ImageSize size_;
  const Options& options_;
};

}  // namespace jax_splat
