// The ellipse inside which a splat's α is kMinAlpha or more, and the pixels and blocks that it
// reaches. It is a little too large, so that rounding never hides a pixel that blending would draw.
#pragma once

#include "footprints/wrapped.h"

namespace jax_splat {

class Reach {
 public:
  static constexpr float kExponentSlack = 0.01f;

  // Pixels are counted from `origin`.
  SPLAT_INLINE Reach(const Splat& splat, Corner origin)
      : center_{splat.mean.x - (origin.left + 0.5f), splat.mean.y - (origin.top + 0.5f)},
        v_per_row_(splat.whitening.yy),
        pixels_from_uv_(inverse(splat.whitening)),
        radius_squared_(reach_squared(splat.log2_opacity) + kExponentSlack) {
    const Whitening& back = pixels_from_uv_;
    const float radius = sqrtf(radius_squared_);
    const float columns_per_radius = sqrtf(back.xx * back.xx + back.xy * back.xy);
    slack_ = kPixelSlack + kRelativeSlack * radius * columns_per_radius;
    extent_ = {radius * columns_per_radius + slack_,
               (1 + kRelativeSlack) * radius * back.yy + kPixelSlack};
    rightmost_v_ = radius * back.xy / columns_per_radius;
  }

  // The pixels of `clip` that the ellipse may reach.
  SPLAT_INLINE Box box(Box clip) const {
    const auto edge = [](float at, float begin, float end) {
      return static_cast<uint16_t>(clamp(at, begin, end));
    };
    const Box box{edge(center_.x - extent_.x + 1, clip.left, clip.right),
                  edge(center_.y - extent_.y + 1, clip.top, clip.bottom),
                  edge(center_.x + extent_.x + 1, clip.left, clip.right),
                  edge(center_.y + extent_.y + 1, clip.top, clip.bottom)};
    return box.left < box.right && box.top < box.bottom ? box : Box::empty(CullStatus::kVisible);
  }

  // Whether it reaches the pixels from the origin up to (width, height).
  SPLAT_INLINE bool touches(int width, int height) const {
    const Vec2 columns = columns_between(0, height - 1);
    return (center_.y + extent_.y >= 0) & (center_.y - extent_.y <= height - 1) & (columns.y >= 0) &
           (columns.x <= width - 1);
  }

  // One bit for each block that it reaches, in the cell that starts at the origin.
  SPLAT_INLINE uint32_t block_mask(int level) const {
    const float block_height = kTileHeight << level, per_cell = 1.0f / (kPatchSide << level);
    const auto block_at = [&](float pixel, int blocks) {
      return static_cast<int>(clamp(pixel * per_cell, 0.0f, 1.0f) * blocks);
    };
    // Adding 1 before rounding down finds the first whole pixel, since the slack is positive.
    int down = block_at(center_.y - extent_.y + 1, kBlocksDown);
    const int end = block_at(center_.y + extent_.y + block_height, kBlocksDown);
    uint32_t mask = 0;
    SPLAT_NO_UNROLL
    for (float top = down * block_height; down < end; ++down, top += block_height) {
      const Vec2 columns = columns_between(top, top + block_height - 1);
      const uint32_t from_first = ~0u << block_at(columns.x + 1, kBlocksAcross);
      const uint32_t past_last = ~0u << block_at(columns.y + 2 * block_height, kBlocksAcross);
      mask |= (from_first & ~past_last) << (down * kBlocksAcross);
    }
    return mask;
  }

 private:
  // Four float32 steps at the far side of the largest image, plus an error that grows with size.
  static constexpr float kPixelSlack = 0.008f, kRelativeSlack = 1e-6f;
  static_assert(kTileWidth == 2 * kTileHeight);

  // The leftmost and the rightmost column that it reaches between two rows.
  SPLAT_INLINE Vec2 columns_between(float top, float bottom) const {
    const float first = v_per_row_ * (top - center_.y), last = v_per_row_ * (bottom - center_.y);
    return {(center_.x - slack_) - right_edge(clamp(rightmost_v_, -last, -first)),
            (center_.x + slack_) + right_edge(clamp(rightmost_v_, first, last))};
  }

  SPLAT_INLINE float right_edge(float v) const {
    const float u = sqrtf(max(radius_squared_ - v * v, 0.0f));
    return pixels_from_uv_.xx * u + pixels_from_uv_.xy * v;
  }

  Vec2 center_;  // In pixel indices.
  float v_per_row_;
  Whitening pixels_from_uv_;
  float radius_squared_;
  float slack_;
  Vec2 extent_;
  float rightmost_v_;
};

// As Reach's members, for all of a splat's copies.
class WrappedReach {
 public:
  SPLAT_INLINE WrappedReach(const Splat& splat, Corner origin, float period)
      : splat_(splat), origin_(origin), period_(period) {}

  // A splat on the seam gets the whole width. Its masks are empty in the cells between.
  SPLAT_INLINE Box box(Box clip) const {
    Box all = Box::empty(CullStatus::kVisible);
    for_each(clip.left, clip.right - clip.left, [&](const Reach& reach) SPLAT_LAMBDA {
      const Box own = reach.box(clip);
      if (own.is_empty()) return;
      all = all.is_empty()
                ? own
                : Box{min(all.left, own.left), own.top, max(all.right, own.right), own.bottom};
    });
    return all;
  }

  SPLAT_INLINE bool touches(int width, int height) const {
    bool any = false;
    for_each(0, width,
             [&](const Reach& reach) SPLAT_LAMBDA { any |= reach.touches(width, height); });
    return any;
  }

  SPLAT_INLINE uint32_t block_mask(int level) const {
    uint32_t mask = 0;
    for_each(0, kPatchSide << level,
             [&](const Reach& reach) SPLAT_LAMBDA { mask |= reach.block_mask(level); });
    return mask;
  }

 private:
  template <class Visit>
  SPLAT_INLINE void for_each(int left, int width, Visit visit) const {
    for_each_copy(splat_, period_, origin_.left + left, width,
                  [&](const Splat& copy) SPLAT_LAMBDA { visit(Reach(copy, origin_)); });
  }

  Splat splat_;
  Corner origin_;
  float period_;
};

}  // namespace jax_splat
