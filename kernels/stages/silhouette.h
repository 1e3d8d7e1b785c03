// The ellipse that bounds a traced splat: the silhouette of the ellipsoid on which α is kMinAlpha.
//
// Through a pinhole that is exact. Any other lens bends it, by as much as points around its edge
// show. Where neither serves, the bound is the whole picture, or a band across a panorama.
#pragma once

#include "footprints/reach.h"
#include "stages/flattened.h"

namespace jax_splat {

// Through a pinhole, from the mean's image. Its axes are scaled as a Gaussian's are.
struct Silhouette {
  float room;  // It falls to 0 as the ellipsoid comes to touch the camera's plane.
  Vec2 center;
  Mat23 axes;

  // `lean` is the depth that each axis spans, over the mean's.
  SPLAT_INLINE Silhouette(Mat23 flat, Vec3 lean, float sigmas_squared)
      : room(1 - sigmas_squared * dot(lean, lean)) {
    const Vec2 drift = flat * lean;
    const float root = sqrtf(room), stretch = sigmas_squared / (root * (1 + root));
    const float scale = 1.0001f / root;
    center = (-sigmas_squared / room) * drift;
    axes = {scale * (flat.x + (stretch * drift.x) * lean),
            scale * (flat.y + (stretch * drift.y) * lean)};
  }

  // With less room it would lose its accuracy.
  SPLAT_INLINE bool is_bounded() const { return room > 0.1f; }
};

struct Outline {
  bool is_seen;
  Vec2 center;
  Projected::Shape shape;
};

// Whether an ellipsoid lies outside a cone around the camera's axis. `axes` are rows.
SPLAT_INLINE bool is_outside(Vec2 cone, Vec3 center, const Mat3& axes) {
  const Vec3 side{center.x, center.y, 0};
  const Vec3 normal = (cone.x * inverse_length(side)) * side - Vec3{0, 0, cone.y};
  // A cone of over 90° has no plane on its outside.
  const Vec3 reach =
      cone.x > 0 ? axes * normal : Vec3{length(axes.x), length(axes.y), length(axes.z)};
  return dot(normal, center) > 1.001f * length(reach);
}

// The furthest that a lens takes a point on the edge of an ellipse of directions from where its
// linearisation would. `edge` takes the unit circle to that ellipse, in the plane `across`.
SPLAT_INLINE float bend_of(Vec3 direction, Mat23 across, Vec2 center, Whitening edge,
                           Mat23 jacobian, Vec2 mean, const Intrinsics<float>& intrinsics,
                           Bounds bounds, const Options& options) {
  constexpr float kHalfRoot = 0.70710678f;
  float squared = 0;
  Vec2 corner{1.083f, 0};  // Of an octagon around the circle.
  SPLAT_NO_UNROLL
  for (int i = 0; i < 8; ++i) {
    const Vec2 at = center + edge * corner;
    const Vec3 step = at.x * across.x + at.y * across.y;
    Vec2 miss = -1.0f * (mean + jacobian * step);
    Lenses::with(options.lens, [&](auto lens) SPLAT_LAMBDA {
      miss = miss + lens.image(LensInputs<float>{direction + step, intrinsics}, bounds.size).pixel;
    });
    if (bounds.period != 0) miss.x -= bounds.period * turns_in(miss.x, 1 / bounds.period);
    squared = is_finite(miss) ? max(squared, dot(miss, miss)) : INFINITY;
    corner = kHalfRoot * Vec2{corner.x - corner.y, corner.x + corner.y};
  }
  return sqrtf(squared);
}

SPLAT_INLINE Outline outline_of(const Flattened& flat, const Ellipsoid& ellipsoid,
                                const Placement<float>& placed, const Intrinsics<float>& intrinsics,
                                Bounds bounds, const Options& options) {
  const float sigmas_squared =
      kPerSquare * (reach_squared(log2(flat.opacity)) + Reach::kExponentSlack);
  const float sigmas = sqrtf(sigmas_squared);
  const Vec2 mean = flat.image.pixel;
  const float filter = options.drawing == Drawing::kSurfel ? kFilterVariance : 0;
  // It holds the filter too, although that lies around the mean.
  const auto around = [&](const Silhouette& s, float margin) SPLAT_LAMBDA {
    const float blur = filter / s.room + margin * margin / sigmas_squared + kTraceBlur;
    return Outline{true, mean + s.center, {s.axes, {}, blur}};
  };

  if (!options.has_rays) {
    const float perspective = flat.is_central ? 1 / placed.point.z : 0;
    const Silhouette exact(flat.shape.axes, perspective * flat.shape.rise, sigmas_squared);
    if (exact.is_bounded())
      return around(exact, 1e-5f * (fabsf(exact.center.x) + fabsf(exact.center.y)));
  }

  const float distance = length(placed.point);
  const Vec3 direction = (1 / distance) * placed.point;
  const Mat3 axes = (1 / distance) * ellipsoid.axes * transpose(placed.linear);
  if (is_outside(bounds.cone, direction, sigmas * axes)) return {false, mean, flat.shape};

  if (options.has_rays) {
    const Mat23 across = plane_across(direction);
    Silhouette s({axes * across.x, axes * across.y}, axes * direction, sigmas_squared);
    const Projected::Shape shape(s.axes, {}, 1e-14f);
    const float angle =
        sqrtf(dot(s.center, s.center)) + sigmas * sqrtf(shape.variance.x + shape.variance.y);
    float clearance = 0;
    Lenses::with(options.lens,
                 [&](auto lens) SPLAT_LAMBDA { clearance = lens.clearance(direction); });

    // The lens is then smooth over twice the angle, so that eight points show its bend.
    if (s.is_bounded() && angle < 0.5f * clearance) {
      const Mat23 jacobian{distance * flat.image.jacobian.x, distance * flat.image.jacobian.y};
      const float bend = bend_of(direction, across, s.center, sigmas * inverse(shape.whitening),
                                 jacobian, mean, intrinsics, bounds, options);
      const Vec2 x = across * jacobian.x, y = across * jacobian.y;
      // The second term is for the terms of a polynomial that cancel on the edge.
      const float margin =
          2 * bend + 0.5f * angle * angle * angle * sqrtf(dot(x, x) + dot(y, y)) + 0.01f;
      // An ellipse that is 5% larger in area, and blurred by this, holds all within the margin.
      constexpr float kGrowth = 1.025f, kMarginScale = 4.6f;
      s.center = {dot(x, s.center), dot(y, s.center)};
      s.axes = {kGrowth * (x.x * s.axes.x + x.y * s.axes.y),
                kGrowth * (y.x * s.axes.x + y.y * s.axes.y)};
      if (margin < kMaxSide) return around(s, kMarginScale * margin);
    }
  }

  // Latitude changes no faster than direction does, and asin(x) < 1.6·x.
  constexpr float kEverywhere = 1e7f;
  const float spread = length(Vec3{length(axes.x), length(axes.y), length(axes.z)});
  const bool is_band = options.wraps && sigmas * spread < 1;
  const float height = is_band ? 1.6f * fabsf(intrinsics.focal.y) * spread : kEverywhere;
  return {true, {0, is_band ? mean.y : 0}, {{{kEverywhere, 0, 0}, {0, height, 0}}, {}, 1 + filter}};
}

}  // namespace jax_splat
