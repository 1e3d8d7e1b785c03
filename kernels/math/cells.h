// Which pixels, blocks and cells a splat can reach.
//
// An image is cut into square cells, each with its own list of splats. A cell is 4 blocks wide and
// 8 blocks high, and each list entry has one bit per block. At the finest level a cell is 32 pixels
// wide and is called a patch; its blocks, of 8×4 pixels, are called tiles.
#pragma once

#include "math/camera.h"

namespace jax_splat {

constexpr int kPatchShift = 5, kPatchSide = 1 << kPatchShift;
constexpr int kBlocksAcross = 4, kBlocksDown = 8;
constexpr int kTileWidth = kPatchSide / kBlocksAcross, kTileHeight = kPatchSide / kBlocksDown;
constexpr int kTilePixels = kTileWidth * kTileHeight;

// A splat is evaluated relative to the corner of an aligned square of this many pixels, so that
// it rounds alike whatever the tiles and the window are.
constexpr int kAnchorSide = 8;

constexpr int kMaxSide = 16384;

// Cells double in size from level to level, until one covers the largest window at any alignment.
constexpr int kLevels = 11;
static_assert(kPatchSide << (kLevels - 1) >= kMaxSide + kAnchorSide);

enum class CullStatus : uint16_t { kCulled, kVisible, kInvalid };

struct Corner {
  int32_t left, top;
};

// Pixels from (left, top) up to but without (right, bottom). An empty box has right = 0, and keeps
// its splat's status in `top`.
struct alignas(8) Box {
  uint16_t left, top, right, bottom;

  SPLAT_INLINE static Box empty(CullStatus status) {
    return {0, static_cast<uint16_t>(status), 0, 0};
  }
  SPLAT_INLINE bool is_empty() const { return right == 0; }
  SPLAT_INLINE CullStatus status() const {
    return is_empty() ? static_cast<CullStatus>(top) : CullStatus::kVisible;
  }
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

SPLAT_INLINE Box whole(ImageSize size) {
  return {0, 0, static_cast<uint16_t>(size.width), static_cast<uint16_t>(size.height)};
}

SPLAT_INLINE CellRange cells_of(ImageSize size, int level) { return cells_of(whole(size), level); }

// The bit of the block that holds a pixel.
SPLAT_INLINE uint32_t block_bit(int column, int row, int level) {
  const int across = (column >> level) / kTileWidth % kBlocksAcross;
  const int down = (row >> level) / kTileHeight % kBlocksDown;
  return 1u << (down * kBlocksAcross + across);
}

// One bit for each pixel of a tile that is inside a box, row after row.
SPLAT_INLINE uint32_t pixels_in_tile(Box box, Corner tile) {
  const int left = tile.left, top = tile.top;
  const auto first_bits = [](int count, int most, int bits_each) {
    return static_cast<uint32_t>((uint64_t{1} << clamp(count, 0, most) * bits_each) - 1);
  };
  const uint32_t columns =
      first_bits(box.right - left, kTileWidth, 1) & ~first_bits(box.left - left, kTileWidth, 1);
  const uint32_t rows = first_bits(box.bottom - top, kTileHeight, kTileWidth) &
                        ~first_bits(box.top - top, kTileHeight, kTileWidth);
  static_assert(kTileWidth == 8 && kTileHeight == 4);
  return columns * 0x01010101u & rows;
}

}  // namespace jax_splat
