// A projected Gaussian in the form that binning and blending read, and what blending sends back.
#pragma once

#include "math/footprint.h"

namespace jax_splat {

constexpr float kMinAlpha = 1.0f / 255.0f;
constexpr float kLog2MinAlpha = -7.994353436858858f;

// sqrt(log2(e)/2). With the whitening scaled by this, α = 2^(log2_opacity − u² − v²).
constexpr float kExponentScale = 0.8493218002880191f;

// Where a splat lies and how strong it is.
struct Splat {
  Vec2 mean;
  Whitening whitening;  // Times kExponentScale; takes a pixel's offset to (u, v).
  float log2_opacity;
};

// What a splat gives to the pixels that it covers. Also holds the gradient of that.
struct Paint {
  Vec3 color;
  float depth;
  Vec2 slope;  // The depth at a pixel is depth + slope·(u, v).
};

// Never spans more than two 32-byte memory sectors.
struct alignas(16) Record {
  Splat splat;
  Paint paint;
};

// Kept apart, so that a picture without normals does not carry them.
struct alignas(16) Normal {
  Vec3 direction;
  float unused;
};

// The u² + v² at which α falls to kMinAlpha.
SPLAT_INLINE float reach_squared(float log2_opacity) { return log2_opacity - kLog2MinAlpha; }

// Of the ellipse on which it does, in pixels.
SPLAT_INLINE float larger_half_extent(const Splat& splat) {
  const Whitening back = inverse(splat.whitening);
  const float squared = greater(back.xx * back.xx + back.xy * back.xy, back.yy * back.yy);
  return sqrtf(greater(reach_squared(splat.log2_opacity), 0.0f) * squared);
}

// Orders as the depths do, negative ones included, with −0 equal to 0.
SPLAT_INLINE uint32_t depth_key(float depth) {
  const uint32_t bits = depth == 0 ? 0 : same_bits<uint32_t>(depth);
  return bits >> 31 ? ~bits : bits | 0x80000000u;
}

// Sums over the pixels that a splat was drawn on. The first six are of g = ∂L/∂ln α times 1, u, v,
// u², uv and v². Aligned for vector atomics.
struct alignas(16) Moments {
  float total, u, v, uu, uv, vv;
  Paint paint;
};

constexpr int kShapeMoments = 6;

SPLAT_INLINE bool is_zero(const Moments& m) {
  return is_zero(Vec3{m.total, m.u, m.v}) & is_zero(Vec3{m.uu, m.uv, m.vv}) &
         is_zero(m.paint.color) & is_zero(Vec3{m.paint.depth, m.paint.slope.x, m.paint.slope.y});
}

}  // namespace jax_splat
