// How a warp finds its tile's splats: it scans the cell's list, queues the entries that have the
// tile's bit, and gathers 32 of their records at a time into shared memory.
#pragma once

#include "cuda/device.h"
#include "cuda/warp.h"

#ifndef BLEND_WARPS
#define BLEND_WARPS 2
#endif
#ifndef FORWARD_ROWS
#define FORWARD_ROWS 1
#endif
#ifndef BACKWARD_ROWS
#define BACKWARD_ROWS 1
#endif

namespace jax_splat {

// Warps never wait for each other. Blocks are small so that a slow tile holds few warps idle.
constexpr int kBlendWarps = BLEND_WARPS, kBlendThreads = kBlendWarps * kWarp;

// Splats are blended this many at a time, without branches.
constexpr int kGroup = 4;

// `kStack` tiles, one above the other, which one warp owns. A lane has one pixel in each.
template <int kStack>
struct TileStack {
  static constexpr int kHeight = kStack * kTileHeight;
  static constexpr int kBlocksPerPatch = kBlocksAcross * kBlocksDown / kStack / kBlendWarps;

  uint32_t view;
  Patch patch;
  int left, top;

  static int64_t blocks(const Job& job) {
    return int64_t{job.views} * cells_of(job.size, 0).count() * kBlocksPerPatch;
  }

  // Views take turns, so that the longest lists of all of them start first.
  SPLAT_DEVICE TileStack(const Job& job, const Drawing& drawing) {
    const uint32_t item = blockIdx.x / kBlocksPerPatch;
    view = item % job.views;
    patch = drawing.patches.at(job.batch, view)[item / job.views];
    const int index = blockIdx.x % kBlocksPerPatch * kBlendWarps + warp_id();
    left = patch.left + index % kBlocksAcross * kTileWidth;
    top = patch.top + index / kBlocksAcross * kHeight;
  }

  // This lane's pixels, counted from (left, top).
  SPLAT_DEVICE static int column() { return lane_id() % kTileWidth; }
  SPLAT_DEVICE static int row(int tile) { return lane_id() / kTileWidth + tile * kTileHeight; }

  // Whether any pixel of the warp has not stopped.
  template <class State>
  SPLAT_DEVICE static bool is_live(const State (&pixels)[kStack]) {
    float light = pixels[0].light;
    SPLAT_UNROLL
    for (int tile = 1; tile < kStack; ++tile) light = greater(light, pixels[tile].light);
    return __any_sync(kAllLanes, light > kMinTransmittance);
  }
};

// Laid out so that a group of splats is read with nine 16-byte loads.
struct Gathered {
  struct alignas(16) Record {
    TileSplat splat;
    float red, green;
  };

  Record records[kWarp];
  alignas(16) float blues[kWarp];
  uint32_t indices[kWarp];

  // Calls blend(slot, tile, raw alpha, colour) for each splat of a group and each of the lane's
  // pixels.
  template <int kStack, class Blend>
  SPLAT_DEVICE void for_each_in_group(int first, Blend blend) const {
    const float4 packed = *reinterpret_cast<const float4*>(blues + first);
    const float group_blues[kGroup] = {packed.x, packed.y, packed.z, packed.w};
    // All loads come first, since none may move past a store that `blend` makes.
    float raw_alphas[kGroup][kStack];
    Vec3 colors[kGroup];
    SPLAT_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      const Record record = records[first + i];
      colors[i] = {record.red, record.green, group_blues[i]};
      SPLAT_UNROLL
      for (int tile = 0; tile < kStack; ++tile) {
        const auto at = offset_at<float>(record.splat, TileStack<kStack>::column(),
                                         TileStack<kStack>::row(tile));
        raw_alphas[i][tile] = exp2f(log2_alpha(record.splat, at));
      }
    }
    SPLAT_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      SPLAT_UNROLL
      for (int tile = 0; tile < kStack; ++tile)
        blend(first + i, tile, raw_alphas[i][tile], colors[i]);
    }
  }
};

template <int kStack>
class TileWalk {
 public:
  static constexpr int kScanned = 4;  // Entries that a lane reads at a time.
  static constexpr int kQueueSize = 256;
  static_assert(kQueueSize >= (kScanned + 1) * kWarp);

  struct Storage {
    Gathered gathered;
    uint32_t queue[kQueueSize];
  };

  SPLAT_DEVICE TileWalk(Storage& storage, const Job& job, const Drawing& drawing,
                        const TileStack<kStack>& tiles)
      : storage_(storage),
        tiles_(tiles),
        splats_(drawing.splats.at(job.batch, tiles.view)),
        colors_(drawing.colors.at(job.batch, tiles.view)),
        next_entries_(drawing.entries.at(job.batch, tiles.view) + tiles.patch.begin + lane_id()),
        unscanned_(tiles.patch.end - tiles.patch.begin) {
    SPLAT_UNROLL
    for (int tile = 0; tile < kStack; ++tile) {
      bits_ |= block_bit(tiles.left, tiles.top + tile * kTileHeight, tiles.patch.level);
    }
    read_ahead();
  }

  SPLAT_DEVICE bool has_more() const { return unscanned_ > 0 || head_ != tail_; }

  // Returns how many splats it gathered. The other slots hold splats that draw nothing.
  SPLAT_DEVICE int gather() {
    while (tail_ - head_ < kWarp && unscanned_ > 0) scan();
    __syncwarp();
    int count = lesser<uint32_t>(tail_ - head_, kWarp);
    bool is_kept = lane_id() < count;
    Splat splat{};
    Color color{};
    uint32_t index = 0;
    if (is_kept) {
      index = storage_.queue[(head_ + lane_id()) % kQueueSize];
      splat = splats_[index];
      color = colors_[index];
    }
    head_ += count;

    int slot = lane_id();
    if (tiles_.patch.level > 0) {
      // A coarse cell's blocks are larger than a tile, so its masks let too much through.
      is_kept = is_kept && Reach(splat).touches(tiles_.left, tiles_.top, tiles_.left + kTileWidth,
                                                tiles_.top + tiles_.kHeight);
      const uint32_t kept = ballot(is_kept);
      count = __popc(kept);
      slot = is_kept ? rank_in(kept) : count + rank_in(~kept);
    }
    if (!is_kept) splat.log2_opacity = -INFINITY;
    Gathered& gathered = storage_.gathered;
    gathered.records[slot] = {relative_to(splat, tiles_.left, tiles_.top), color.rgb.x,
                              color.rgb.y};
    gathered.blues[slot] = color.rgb.z;
    gathered.indices[slot] = index;
    __syncwarp();
    return count;
  }

 private:
  // These loads are in flight while the warp blends.
  SPLAT_DEVICE void read_ahead() {
    SPLAT_UNROLL
    for (int i = 0; i < kScanned; ++i) {
      ahead_[i] = i * kWarp + lane_id() < unscanned_ ? next_entries_[i * kWarp] : Entry{};
    }
  }

  SPLAT_DEVICE void scan() {
    SPLAT_UNROLL
    for (int i = 0; i < kScanned; ++i) {
      const bool is_hit = ahead_[i].mask & bits_;
      const uint32_t hits = ballot(is_hit);
      const uint32_t slot = (tail_ + __popc(hits & earlier_lanes_)) % kQueueSize;
      if (is_hit) storage_.queue[slot] = ahead_[i].index;
      tail_ += __popc(hits);
    }
    next_entries_ += kScanned * kWarp;
    unscanned_ -= kScanned * kWarp;
    read_ahead();
  }

  Storage& storage_;
  const TileStack<kStack>& tiles_;
  const Splat* const splats_;
  const Color* const colors_;
  const Entry* next_entries_;
  int32_t unscanned_;
  const uint32_t earlier_lanes_ = pinned((1u << lane_id()) - 1);
  uint32_t bits_ = 0, head_ = 0, tail_ = 0;
  Entry ahead_[kScanned];
};

}  // namespace jax_splat
