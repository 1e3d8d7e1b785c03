// Which pixels, blocks and cells a splat can reach.
//
// An image is cut into square cells, each with its own list of splats. A cell is 4 blocks wide and
// 8 blocks high, and each list entry has one bit per block. At the finest level a cell is 32 pixels
// wide and is called a patch; its blocks, of 8×4 pixels, are called tiles.
#pragma once

#include "math/projection.h"

namespace jax_splat {

constexpr int kPatchShift = 5, kPatchSide = 1 << kPatchShift;
constexpr int kBlocksAcross = 4, kBlocksDown = 8;
constexpr int kTileWidth = kPatchSide / kBlocksAcross, kTileHeight = kPatchSide / kBlocksDown;
constexpr int kTilePixels = kTileWidth * kTileHeight;

// Cells double in size from level to level, until one covers the largest image.
constexpr int kLevels = 10;
constexpr int kMaxSide = kPatchSide << (kLevels - 1);

// Pixels from (left, top) up to but without (right, bottom). An empty box has right = 0, and keeps
// its splat's fate in `top`.
struct alignas(8) Box {
  uint16_t left, top, right, bottom;

  SPLAT_INLINE static Box empty(Fate fate) { return {0, static_cast<uint16_t>(fate), 0, 0}; }
  SPLAT_INLINE bool is_empty() const { return right == 0; }
  SPLAT_INLINE Fate fate() const { return is_empty() ? static_cast<Fate>(top) : Fate::kVisible; }
};

struct CellRange {
  int32_t left, top, columns, rows;

  SPLAT_INLINE uint32_t count() const { return columns * rows; }
};

// Counting and writing the lists both use this, and it is all integers, so they cannot disagree.
SPLAT_INLINE CellRange cells_of(Box box, int level) {
  if (box.is_empty()) return {0, 0, 0, 0};
  const int shift = kPatchShift + level;
  const int left = box.left >> shift, top = box.top >> shift;
  return {left, top, ((box.right - 1) >> shift) - left + 1, ((box.bottom - 1) >> shift) - top + 1};
}

SPLAT_INLINE CellRange cells_of(ImageSize size, int level) {
  return cells_of(Box{0, 0, static_cast<uint16_t>(size.width), static_cast<uint16_t>(size.height)},
                  level);
}

// The bit of the block that holds a pixel.
SPLAT_INLINE uint32_t block_bit(int column, int row, int level) {
  const int across = (column >> level) / kTileWidth % kBlocksAcross;
  const int down = (row >> level) / kTileHeight % kBlocksDown;
  return 1u << (down * kBlocksAcross + across);
}

// The ellipse inside which a splat's α is kMinAlpha or more. It is a little too large, so that
// rounding never hides a pixel that blending would draw.
class Reach {
 public:
  Reach() = default;

  SPLAT_INLINE explicit Reach(const Splat& splat)
      : center_{splat.mean.x - 0.5f, splat.mean.y - 0.5f},
        v_per_row_(splat.whitening.yy),
        pixels_from_uv_(inverse(splat.whitening)),
        radius_squared_(reach_squared(splat.log2_opacity) + kExponentSlack) {
    const Whitening& back = pixels_from_uv_;
    const float radius = sqrtf(radius_squared_);
    const float columns_per_radius = sqrtf(back.xx * back.xx + back.xy * back.xy);
    extent_ = {radius * columns_per_radius, radius * back.yy};
    rightmost_v_ = radius * back.xy / columns_per_radius;
  }

  SPLAT_INLINE Box box(ImageSize size) const {
    const Span columns = span(center_.x, -extent_.x, extent_.x, extent_.x, 0, size.width);
    const Span rows = span(center_.y, -extent_.y, extent_.y, extent_.y, 0, size.height);
    if (!(radius_squared_ > 0) || columns.is_empty() || rows.is_empty()) {
      return Box::empty(Fate::kVisible);
    }
    return {static_cast<uint16_t>(columns.begin), static_cast<uint16_t>(rows.begin),
            static_cast<uint16_t>(columns.end), static_cast<uint16_t>(rows.end)};
  }

  SPLAT_INLINE bool touches(int left, int top, int right, int bottom) const {
    return !span(center_.y, -extent_.y, extent_.y, extent_.y, top, bottom).is_empty() &&
           !columns_in(left, top, right, bottom).is_empty();
  }

  // One bit for each block of a cell that the ellipse reaches inside `box`.
  SPLAT_INLINE uint32_t block_mask(Box box, int cell_x, int cell_y, int level) const {
    const int side = kPatchSide << level, block_height = kTileHeight << level;
    const int left = greater<int>(box.left, cell_x * side);
    const int right = lesser<int>(box.right, (cell_x + 1) * side);
    const int bottom = lesser<int>(box.bottom, (cell_y + 1) * side);
    uint32_t mask = 0;
    for (int top = greater<int>(box.top, cell_y * side); top < bottom;) {
      const int next = lesser((top | (block_height - 1)) + 1, bottom);
      const Span columns = columns_in(left, top, right, next);
      if (!columns.is_empty()) {
        mask |= 2 * block_bit(columns.end - 1, top, level) - block_bit(columns.begin, top, level);
      }
      top = next;
    }
    return mask;
  }

 private:
  static constexpr float kExponentSlack = 0.01f;
  // Four float32 steps at the far side of the largest image, plus an error that grows with size.
  static constexpr float kPixelSlack = 0.004f, kRelativeSlack = 1e-6f;

  struct Span {
    uint32_t begin, end;

    SPLAT_INLINE bool is_empty() const { return begin >= end; }
  };

  // The whole numbers from center + low to center + high that lie in [begin, end).
  SPLAT_INLINE static Span span(float center, float low, float high, float extent, float begin,
                                float end) {
    const float slack = kPixelSlack + kRelativeSlack * extent;
    return {static_cast<uint32_t>(ceilf(clamp(center + low - slack, begin, end))),
            static_cast<uint32_t>(clamp(center + high + slack + 1, begin, end))};
  }

  SPLAT_INLINE Span columns_in(int left, int top, int right, int bottom) const {
    const float first = v_per_row_ * (top - center_.y),
                last = v_per_row_ * (bottom - 1 - center_.y);
    return span(center_.x, -right_edge(clamp(rightmost_v_, -last, -first)),
                right_edge(clamp(rightmost_v_, first, last)), extent_.x, left, right);
  }

  SPLAT_INLINE float right_edge(float v) const {
    const float u = sqrtf(greater(radius_squared_ - v * v, 0.0f));
    return pixels_from_uv_.xx * u + pixels_from_uv_.xy * v;
  }

  Vec2 center_;  // In pixel indices.
  float v_per_row_;
  Whitening pixels_from_uv_;
  float radius_squared_;
  Vec2 extent_;
  float rightmost_v_;
};

}  // namespace jax_splat
