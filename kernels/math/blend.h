// Blending one splat into a pixel, and the derivative. `Real` is a float or a vector of them.
#pragma once

#include "math/splat.h"

namespace jax_splat {

constexpr float kMinTransmittance = 1e-4f;

// A splat as one tile sees it. Pixel coordinates count from the tile's first pixel.
struct TileSplat {
  Whitening whitening;
  float u, v;  // At that first pixel.
  float log2_opacity;
};

SPLAT_INLINE TileSplat relative_to(const Splat& splat, int left, int top) {
  const Whitening& w = splat.whitening;
  const float dx = (left + 0.5f) - splat.mean.x, dy = (top + 0.5f) - splat.mean.y;
  return {w, fused(w.xx, dx, w.xy * dy), w.yy * dy, splat.log2_opacity};
}

// The float in every lane. Subtracting zero is exact, so it compiles to a broadcast.
template <class Real>
SPLAT_INLINE Real all(float value) {
  return value - Real{};
}

template <class Real>
struct Offset {
  Real u, v;
};

template <class Real>
SPLAT_INLINE Offset<Real> offset_at(const TileSplat& splat, Real column, Real row) {
  const Whitening& w = splat.whitening;
  return {fused(all<Real>(w.xx), column, fused(all<Real>(w.xy), row, all<Real>(splat.u))),
          fused(all<Real>(w.yy), row, all<Real>(splat.v))};
}

template <class Real>
SPLAT_INLINE Real log2_alpha(const TileSplat& splat, Offset<Real> at) {
  return fused(-at.u, at.u, fused(-at.v, at.v, all<Real>(splat.log2_opacity)));
}

template <class Real>
struct Rgb {
  Real r, g, b;
};

template <class Real>
struct Layer {
  decltype(Real{} > Real{}) is_live;  // The pixel has not stopped.
  Real weight;                        // Zero where the splat is skipped.
};

// `light` is the transmittance as if blending never stopped. It only falls, so a pixel has stopped
// for good once it is at kMinTransmittance or below, and needs no flag.
template <class Real>
SPLAT_INLINE Layer<Real> pass_through(Real& light, Real raw_alpha, float max_alpha) {
  const Real capped = lesser(raw_alpha, all<Real>(max_alpha));
  const Real alpha = capped >= kMinAlpha ? capped : Real{};
  const Real weight = alpha * light;
  light = fused(-alpha, light, light);
  return {light > kMinTransmittance, weight};
}

template <class Real>
struct Pixel {
  Real light;
  Real transmittance;
  Rgb<Real> color;

  // A pixel outside the image starts stopped.
  template <class Mask>
  SPLAT_INLINE static Pixel start(Mask is_inside) {
    return {is_inside ? all<Real>(1) : Real{}, all<Real>(1), {Real{}, Real{}, Real{}}};
  }

  SPLAT_INLINE void blend(Real raw_alpha, Vec3 rgb, float max_alpha) {
    const Layer<Real> layer = pass_through(light, raw_alpha, max_alpha);
    transmittance = layer.is_live ? light : transmittance;
    color.r = layer.is_live ? fused(layer.weight, all<Real>(rgb.x), color.r) : color.r;
    color.g = layer.is_live ? fused(layer.weight, all<Real>(rgb.y), color.g) : color.g;
    color.b = layer.is_live ? fused(layer.weight, all<Real>(rgb.z), color.b) : color.b;
  }
};

template <class Real>
struct LayerGradient {
  Real log_alpha;  // ∂L/∂ln α
  Real weight;
};

// Backward walks front to back as forward does, so it needs no record of where a pixel stopped.
template <class Real>
struct PixelGradient {
  Real light;
  Real behind;  // The part of the loss that comes from the splats and background still ahead.
  Rgb<Real> d_color;

  SPLAT_INLINE LayerGradient<Real> blend(Real raw_alpha, Vec3 rgb, float max_alpha) {
    const Layer<Real> layer = pass_through(light, raw_alpha, max_alpha);
    const Real weight = layer.is_live ? layer.weight : Real{};
    const Real own = rgb.x * d_color.r + rgb.y * d_color.g + rgb.z * d_color.b;
    behind = fused(-weight, own, behind);
    // weight/light is α/(1 − α).
    const Real log_alpha = weight * fused(-behind, reciprocal(light), own);
    return {layer.is_live & (raw_alpha <= max_alpha) ? log_alpha : Real{}, weight};
  }
};

SPLAT_INLINE PixelGradient<float> start_gradient(Vec3 image, float alpha, Vec3 d_image,
                                                 float d_alpha) {
  return {1, dot(image, d_image) - (1 - alpha) * d_alpha, {d_image.x, d_image.y, d_image.z}};
}

// The sums of `Moments`, kept apart for each lane.
template <class Real>
struct MomentSums {
  Real total, u, v, uu, uv, vv;
  Rgb<Real> color;

  SPLAT_INLINE void add_color(Real weight, const Rgb<Real>& d_color) {
    color = {fused(weight, d_color.r, color.r), fused(weight, d_color.g, color.g),
             fused(weight, d_color.b, color.b)};
  }

  // Takes Σg, Σg·u and Σg·u² over pixels that share `at_v`, as those of a row do.
  SPLAT_INLINE void add_row(Real g, Real gu, Real guu, Real at_v) {
    const Real gv = g * at_v;
    total += g, u += gu, v += gv, uu += guu;
    uv = fused(gu, at_v, uv), vv = fused(gv, at_v, vv);
  }
};

}  // namespace jax_splat
