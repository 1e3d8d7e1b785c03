// A projected Gaussian in the form that binning and blending read, and what blending sends back.
#pragma once

#include "math/footprint.h"

namespace jax_splat {

constexpr float kMinAlpha = 1.0f / 255.0f;
constexpr float kLog2MinAlpha = -7.994353436858858f;

// sqrt(log2(e)/2). With the whitening scaled by this, α = 2^(log2_opacity − u² − v²).
constexpr float kExponentScale = 0.8493218002880191f;

// One 32-byte memory sector.
struct alignas(16) Splat {
  Vec2 mean;
  Whitening whitening;  // Times kExponentScale; takes a pixel's offset to (u, v).
  float log2_opacity;
  float depth;
  float unused;
};

struct alignas(16) Color {
  Vec3 rgb;
  float unused;
};

SPLAT_INLINE Whitening operator*(float scale, Whitening w) {
  return {scale * w.xx, scale * w.xy, scale * w.yy};
}

SPLAT_INLINE Splat make_splat(Vec2 mean, Whitening whitening, float opacity, float depth) {
  return {mean, kExponentScale * whitening, log_two(opacity), depth, 0};
}

// The u² + v² at which α falls to kMinAlpha.
SPLAT_INLINE float reach_squared(float log2_opacity) { return log2_opacity - kLog2MinAlpha; }

// Orders as the depths do, negative ones included, with −0 equal to 0.
SPLAT_INLINE uint32_t depth_key(float depth) {
  const uint32_t bits = depth == 0 ? 0 : same_bits<uint32_t>(depth);
  return bits >> 31 ? ~bits : bits | 0x80000000u;
}

// Sums over the pixels that a splat was drawn on. The first six are of g = ∂L/∂ln α times 1, u, v,
// u², uv and v². Three groups of 16 bytes, for vector atomics.
struct alignas(16) Moments {
  float total, u, v, uu;
  float uv, vv, unused[2];
  Color color;
};

SPLAT_INLINE bool is_zero(const Moments& m) {
  return is_zero(Vec3{m.total, m.u, m.v}) & is_zero(Vec3{m.uu, m.uv, m.vv}) & is_zero(m.color.rgb);
}

}  // namespace jax_splat
