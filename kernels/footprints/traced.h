// The ray and surfel footprints, which meet each pixel's ray with the Gaussian itself.
//
// Take the lens's linearisation at the mean, with no blur, as a pinhole. A ray is then (u, v,
// ahead) in homogeneous coordinates, whitened. With w = ahead − tilt·(u, v) and r² = u² + v², the
// least squared distance along the ray is r²/(w² + thickness·r²), and it lies at w/(w² +
// thickness·r²) times the mean's depth. Under a plain pinhole, `ahead` is 1 and no rays are needed.
#pragma once

#include "footprints/wrapped.h"

namespace jax_splat {

// In pixels². It is below float32's rounding of a mean, and keeps a flat Gaussian's whitening
// finite.
constexpr float kTraceBlur = 1e-12f;
// Of a surfel's low-pass filter, in pixels².
constexpr float kFilterVariance = 0.5f;
constexpr float kLn2 = 0.5f * kPerSquare;

// What a traced splat has besides its record, whose ellipse only bounds it. As there, u and v are
// scaled by kExponentScale. Under parallel rays the record has a slope, and otherwise this a tilt.
struct alignas(16) Trace {
  Vec2 mean, tilt;
  Whitening whitening;
  float thickness;
  Mat3 frame;  // From a ray to the pinhole's homogeneous coordinates. Only if there are rays.

  SPLAT_INLINE static int quads(bool has_rays) { return has_rays ? 5 : 2; }

  // Without rays. If not, α is below kMinAlpha wherever w is 0 or less.
  SPLAT_INLINE bool may_reach_camera_plane(float log2_opacity) const {
    return reach_squared(log2_opacity) * (dot(tilt, tilt) + thickness) > 0.5f;
  }
};

struct TracedRecord : Record {
  Trace trace;
  bool has_rays, is_filtered;
};

// Sums over pixels, besides `Moments`. There, the five that follow `total` have −∂L/∂r²/ln 2 in the
// place of g, and `ahead` in that of 1. Like them, it also holds a tangent.
template <class Real>
struct TraceSums {
  Vector3<Real> w;  // Of ∂L/∂w times ahead, u and v.
  Real thickness;
  // Where the filter won: of g·δ, of ∂L/∂depth, and of g·δx·turns.
  Vector2<Real> filter;
  Real filter_depth, filter_turns;
};

struct alignas(16) TraceMoments : TraceSums<float> {};

// One splat as one tile sees it. A plain pinhole's numbers come first.
struct TracedSplat {
  float log2_opacity;
  Vec3 to_u;
  Vec2 to_v;  // From a ray's y and z.
  Vec2 tilt;
  float thickness;
  float x_to_v;
  Vec3 to_ahead;
  Vec2 offset;  // From the mean to the anchor's first pixel.
  float period, frequency;
  Whitening whitening;

  SPLAT_INLINE static TracedSplat of(const TracedRecord& record, Corner tile, float period) {
    const Trace& trace = record.trace;
    const Whitening& w = trace.whitening;
    const Vec2 offset{(tile.left + 0.5f) - trace.mean.x,
                      ((tile.top & -kAnchorSide) + 0.5f) - trace.mean.y};
    Vec3 u{w.xx, w.xy, fma(w.xx, offset.x, w.xy * offset.y)}, v{0, w.yy, w.yy * offset.y};
    if (record.has_rays) u = w.xx * trace.frame.x + w.xy * trace.frame.y, v = w.yy * trace.frame.y;
    constexpr float kTooFarToWin = 1e18f;
    return {record.splat.log2_opacity,
            u,
            {v.y, v.z},
            trace.tilt,
            trace.thickness,
            v.x,
            record.has_rays ? trace.frame.z : Vec3{0, 0, 1},
            {offset.x, record.is_filtered ? offset.y : kTooFarToWin},
            period,
            period == 0 ? 0 : 1 / period,
            w};
  }

  template <class Real, class Bits>
  SPLAT_INLINE static Real clipped(Real alpha, Bits) {
    return alpha;
  }

  SPLAT_INLINE void hide() { log2_opacity = -INFINITY; }
  SPLAT_INLINE static bool is_hidden() { return false; }

  // (u, v, ahead) of a ray.
  template <class Real>
  SPLAT_INLINE Vector3<Real> whiten(Vector3<Real> ray) const {
    const auto along = [&](float x, float y, float z) SPLAT_LAMBDA {
      return fma(broadcast<Real>(x), ray.x, fma(broadcast<Real>(y), ray.y, z * ray.z));
    };
    return {along(to_u.x, to_u.y, to_u.z), along(x_to_v, to_v.x, to_v.y),
            along(to_ahead.x, to_ahead.y, to_ahead.z)};
  }
};

// A splat on one ray. `values` are always those of a sloped depth.
template <class F, class Real>
struct Hit : Offset<Real> {
  using Offset<Real>::u, Offset<Real>::v;
  using Mask = typename Layer<Real>::Mask;

  const TracedSplat* splat;
  bool is_sloped, is_radial;
  Real log2_alpha, ahead, forward;  // The last is the ray's depth at its own length.
  Real inverse, t, squared;         // 1, w and r² over the divisor. Zero where the filter won.
  Mask is_filtered;
  Vector2<Real> offset;

  struct Gradient {
    Real squared, w, thickness;  // The first is −∂L/∂r²/ln 2.
    Real t_depth;                // Of the depth of the hit, times t.
    Real filter, filter_depth;   // Of ln α and of the depth, where the filter won.
    Real u, v;
  };

  SPLAT_INLINE Real if_filtered(Real x) const {
    return F::kMayFilter ? is_filtered ? x : Real{} : Real{};
  }
  SPLAT_INLINE Real unless_filtered(Real x, Real other = Real{}) const {
    return F::kMayFilter ? is_filtered ? other : x : x;
  }

  // The share of the mean's depth that the pixel gets.
  SPLAT_INLINE Real share() const {
    return is_sloped ? unless_filtered(forward * t, broadcast<Real>(1)) : broadcast<Real>(1);
  }

  SPLAT_INLINE Real depth(const float* values) const {
    return fma(broadcast<Real>(values[0]), share(), unless_filtered(values[1] * u + values[2] * v));
  }

  SPLAT_INLINE void depth_backward(Real d, Real* d_values) const {
    d_values[0] = fma(d, share(), d_values[0]);
    d = unless_filtered(d);
    d_values[1] = fma(d, u, d_values[1]), d_values[2] = fma(d, v, d_values[2]);
  }

  // From the gradient of ln α, and of the depth if there are `values`. Those come first in each
  // product: where they are zero, the other factors together may overflow.
  SPLAT_INLINE Gradient backward(Real g, Real d_depth, const float* values) const {
    const Real gq = g * squared;
    Gradient d{g * t * t, gq * t * (2 * kLn2), gq * squared * kLn2, Real{}, if_filtered(g)};
    Vector2<Real> through_depth{};
    if (values && is_sloped) {
      const Real d_t = d_depth * forward * values[0], d_tt = d_t * t;
      d.squared = fma(d_tt * (splat->thickness / kLn2), inverse, d.squared);
      d.w += d_t * inverse - 2.0f * d_tt * t;
      d.thickness = fma(-d_tt, squared, d.thickness);
      d.t_depth = d_depth * t * values[0];
      d.filter_depth = if_filtered(d_depth);
      through_depth = {unless_filtered(d_depth) * values[1], unless_filtered(d_depth) * values[2]};
    }
    d.u = through_depth.x - (2 * kLn2) * d.squared * u - d.w * splat->tilt.x;
    d.v = through_depth.y - (2 * kLn2) * d.squared * v - d.w * splat->tilt.y;
    return d;
  }

  // `shape` is the first six of `Moments`.
  SPLAT_INLINE void add_moments(Real g, const Gradient& d, Real* shape, TraceSums<Real>& to) const {
    const Real gu = d.squared * u, gv = d.squared * v;
    shape[0] += g, shape[1] += gu * ahead, shape[2] += gv * ahead;
    shape[3] = fma(gu, u, shape[3]), shape[4] = fma(gu, v, shape[4]);
    shape[5] = fma(gv, v, shape[5]);
    to.w = to.w + Vector3<Real>{d.w * ahead, d.w * u, d.w * v};
    to.thickness += d.thickness;
    to.filter = to.filter + d.filter * offset;
    to.filter_depth += d.filter_depth;
    to.filter_turns = fma(d.filter * offset.x, this->turns, to.filter_turns);
  }

  // Of shifting the splat across the picture, in pixels.
  SPLAT_INLINE Vector2<Real> mean_gradient(const Gradient& d) const {
    const Whitening& w = splat->whitening;
    return (2.0f * d.filter) * offset + -ahead * Vector2<Real>{w.xx * d.u, w.xy * d.u + w.yy * d.v};
  }

  SPLAT_INLINE Vector3<Real> ray_gradient(const Gradient& d) const {
    const TracedSplat& s = *splat;
    return {
        s.to_u.x * d.u + s.x_to_v * d.v + s.to_ahead.x * d.w,
        s.to_u.y * d.u + s.to_v.x * d.v + s.to_ahead.y * d.w,
        s.to_u.z * d.u + s.to_v.y * d.v + s.to_ahead.z * d.w + (is_radial ? Real{} : d.t_depth)};
  }

  struct Tangent {
    Real log_alpha, depth;  // The second leaves out the tangents of the values.
  };

  // The transpose of the functions above. It may not be finite where nothing is drawn.
  SPLAT_INLINE Tangent tangent(const float* shape, const TraceSums<float>& c, Vector3<Real> t_ray,
                               const float* values) const {
    const Vector3<Real> moved = splat->whiten(t_ray);
    const Real fall = u * (shape[1] * ahead + shape[3] * u + shape[4] * v - 2 * kLn2 * moved.x) +
                      v * (shape[2] * ahead + shape[5] * v - 2 * kLn2 * moved.y);
    const Real t_w = c.w.x * ahead + c.w.y * u + c.w.z * v + moved.z - splat->tilt.x * moved.x -
                     splat->tilt.y * moved.y;
    const Real filter =
        offset.x * (c.filter.x + c.filter_turns * this->turns) + offset.y * c.filter.y;
    Tangent result{shape[0] + if_filtered(filter) + t * t * fall +
                   kLn2 * squared * (2.0f * t * t_w + squared * c.thickness)};
    if (!values || !is_sloped) return result;
    const Real t_t = (inverse - 2.0f * t * t) * t_w +
                     t * ((splat->thickness / kLn2) * inverse * fall - squared * c.thickness);
    result.depth = values[0] * (forward * t_t + (is_radial ? Real{} : t * t_ray.z)) +
                   if_filtered(broadcast<Real>(c.filter_depth));
    return result;
  }
};

// `Hit::add_moments` for the pixels of one row, in a pass with no rays, depth or probe. What those
// pixels share is multiplied in once, at the end.
template <class F>
struct PlainRowSums {
  float total, squared, squared_u, squared_uu, w, w_u, thickness, filter, filter_x, v, offset_y;

  SPLAT_INLINE void add(float g, const Hit<F, float>& at) {
    const float gt = g * at.t, d_squared = gt * at.t, d_w = gt * at.squared, du = d_squared * at.u;
    total += g, squared += d_squared, squared_u += du, squared_uu = fma(du, at.u, squared_uu);
    w += d_w, w_u = fma(d_w, at.u, w_u), v = at.v;
    if (F::kIsThick) thickness = fma(g * at.squared, at.squared, thickness);
    if (!F::kMayFilter) return;
    const float d_filter = at.if_filtered(g);
    filter += d_filter, filter_x = fma(d_filter, at.offset.x, filter_x), offset_y = at.offset.y;
  }

  SPLAT_INLINE void add_to(float* shape, TraceSums<float>& to) const {
    const float squared_v = squared * v;
    shape[0] += total, shape[1] += squared_u, shape[2] += squared_v, shape[3] += squared_uu;
    shape[4] = fma(squared_u, v, shape[4]), shape[5] = fma(squared_v, v, shape[5]);
    to.w = to.w + (2 * kLn2) * Vec3{w, w_u, w * v};
    to.thickness = fma(kLn2, thickness, to.thickness);
    to.filter = to.filter + Vec2{filter_x, filter * offset_y};
  }
};

// `Traced` draws both footprints under any lens. The others are the same with fewer cases: one
// footprint, no wrapping, and no derivative of the rays.
template <bool kRays, bool kThick, bool kFilter>
struct TracedAs : Occluding {
  static constexpr bool kIsTraced = true, kHasRays = kRays, kWraps = kThick && kFilter;
  static constexpr bool kIsThick = kThick, kMayFilter = kFilter;

  using InTile = TracedSplat;

  // Without rays, `ray` is (column, row, 1).
  template <class Real>
  SPLAT_INLINE static Hit<TracedAs, Real> at(const TracedSplat& splat, Real column, Real row,
                                             Vector3<Real> ray, BlendRules rules) {
    const auto all = [](float x) SPLAT_LAMBDA { return broadcast<Real>(x); };
    Hit<TracedAs, Real> hit{};
    hit.splat = &splat, hit.is_sloped = rules.is_sloped, hit.is_radial = rules.is_radial;
    const Vector3<Real> own =
        !kHasRays ? Vector3<Real>{fma(all(splat.to_u.x), column,
                                      fma(all(splat.to_u.y), row, all(splat.to_u.z))),
                                  fma(all(splat.to_v.x), row, all(splat.to_v.y)), all(1)}
                  : splat.whiten(ray);
    hit.u = own.x, hit.v = own.y, hit.ahead = own.z, hit.forward = rules.is_radial ? all(1) : ray.z;
    const Real w = fma(all(-splat.tilt.x), own.x, fma(all(-splat.tilt.y), own.y, own.z));
    const Real r2 = fma(own.x, own.x, own.y * own.y);
    // The constant keeps all that follows finite for a ray along a flat Gaussian.
    const Real flat = fma(w, w, all(1e-14f));
    Real inverse = reciprocal(kIsThick ? fma(all(splat.thickness), r2, flat) : flat);
    hit.log2_alpha = fma(-r2, inverse, all(splat.log2_opacity));
    if (kHasRays || rules.may_clamp) hit.log2_alpha = w > 0 ? hit.log2_alpha : all(-INFINITY);

    if constexpr (kMayFilter) {
      Vector2<Real>& offset = hit.offset = {column + splat.offset.x, row + splat.offset.y};
      if constexpr (kWraps) {
        hit.turns = turns_in(offset.x, splat.frequency);
        offset.x = fma(hit.turns, all(-splat.period), offset.x);
      }
      const Real fall = all(-kExponentScale * kExponentScale / kFilterVariance);
      const Real filtered =
          fma(fall * offset.x, offset.x, fma(fall * offset.y, offset.y, all(splat.log2_opacity)));
      hit.is_filtered = filtered > hit.log2_alpha;
      if constexpr (kHasRays) hit.is_filtered &= (ray.x != 0) | (ray.y != 0) | (ray.z != 0);
      hit.log2_alpha = hit.unless_filtered(hit.log2_alpha, filtered);
      inverse = hit.unless_filtered(inverse);
    }
    hit.inverse = inverse, hit.t = w * inverse, hit.squared = r2 * inverse;
    return hit;
  }
};

using Traced = TracedAs<true, true, true>;
template <bool kRays>
using OnlyRay = TracedAs<kRays, true, false>;
template <bool kRays>
using OnlySurfel = TracedAs<kRays, false, true>;

}  // namespace jax_splat
