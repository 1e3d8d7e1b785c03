// How a warp finds its tiles' splats: it scans the cell's list, queues the entries that have its
// bits, and gathers 32 of their records at a time into shared memory.
#pragma once

#include "cuda/device.h"
#include "cuda/warp.h"

namespace jax_splat {

// Warps never wait for each other. Blocks are small so that a slow tile holds few warps idle.
constexpr int kBlendWarps = 2, kBlendThreads = kBlendWarps * kWarp;
constexpr int kBlendBlocksPerPatch = kBlocksAcross * kBlocksDown / kBlendWarps;

inline int64_t blend_blocks(const Job& job) {
  return int64_t{job.views} * job.patches() * kBlendBlocksPerPatch;
}

// A warp's place in the grid. Views take turns, so that the longest lists of all of them start
// first.
struct WarpPlace {
  uint32_t view;
  Patch patch;
  Viewport viewport;
  int index;  // Among the patch's warps.

  SPLAT_DEVICE explicit WarpPlace(const PassArguments& a) {
    const uint32_t item = blockIdx.x / kBlendBlocksPerPatch;
    const uint32_t rank = a.job.views == 1 ? item : item / a.job.views;
    view = a.job.first_view + item - rank * a.job.views;
    patch = a.binned.patches.at(a.job.batch, view)[rank];
    viewport = a.job.viewport(view);
    index = blockIdx.x % kBlendBlocksPerPatch * kBlendWarps + warp_id();
  }
};

// `kStack` tiles, one above the other, which one warp owns. A lane has one pixel in each.
template <int kStack>
struct TileStack {
  static constexpr int kCount = kStack, kHeight = kStack * kTileHeight;

  int left, top;

  SPLAT_DEVICE explicit TileStack(const WarpPlace& place)
      : left(place.patch.left + place.index % kBlocksAcross * kTileWidth),
        top(place.patch.top + place.index / kBlocksAcross * kHeight) {}

  SPLAT_DEVICE int below_anchor() const {
    return kHeight == kAnchorSide ? 0 : top & (kAnchorSide - 1);
  }

  // This lane's pixels.
  SPLAT_DEVICE int column() const { return left + lane_id() % kTileWidth; }
  SPLAT_DEVICE int row(int tile) const { return top + lane_id() / kTileWidth + tile * kTileHeight; }

  // Whether any pixel of the warp has not stopped.
  template <class P, template <class, class> class State>
  SPLAT_DEVICE static bool is_live(const State<P, float> (&pixels)[kStack]) {
    if (!P::Footprint::kOccludes) return true;
    float transmittance = pixels[0].transmittance;
    SPLAT_UNROLL
    for (int tile = 1; tile < kStack; ++tile)
      transmittance = max(transmittance, pixels[tile].transmittance);
    return __any_sync(kAllLanes, transmittance > kMinTransmittance);
  }
};

// Calls run(tiles). Where splats are large, half of the warps take two tiles each, since a splat is
// then read once for both. The result is the same. Other passes lack the registers for it.
template <class P, class Run>
SPLAT_DEVICE void with_tiles(const WarpPlace& place, Run run) {
  if constexpr (P::kValues == 3 && P::Footprint::kOccludes) {
    if (place.patch.has_large_splats) {
      if (place.index < kBlocksAcross * kBlocksDown / 2) run(TileStack<2>(place));
      return;
    }
  }
  run(TileStack<1>(place));
}

template <class P>
struct Drawable {
  typename P::InTile splat;
  Values<P> values;
};

// 32 splats in shared memory, laid out so that every load of a group of them is 16 bytes wide.
template <class P>
struct Gathered {
  // Splats are blended this many at a time, without branches.
  static constexpr int kGroup = P::kValues > 6 ? 2 : 4;
  static constexpr int kNumbers = sizeof(Drawable<P>) / sizeof(float);
  static constexpr int kQuads = kNumbers / 4, kTail = kNumbers % 4;

  struct alignas(4 * kGroup) Run {
    float at[kGroup];
  };

  Quad quads[kQuads][kWarp];
  Run tails[kTail ? kTail : 1][kWarp / kGroup];
  uint32_t indices[kWarp];

  SPLAT_DEVICE void put(int slot, const Drawable<P>& drawable) {
    const auto numbers = bit_cast<Numbers<kNumbers>>(drawable);
    SPLAT_UNROLL
    for (int i = 0; i < kQuads; ++i) {
      const float* four = numbers.at + 4 * i;
      quads[i][slot] = {four[0], four[1], four[2], four[3]};
    }
    SPLAT_UNROLL
    for (int i = 0; i < kTail; ++i)
      reinterpret_cast<float*>(tails[i])[slot] = numbers.at[4 * kQuads + i];
  }

  // Leaves the tail at zero.
  SPLAT_DEVICE Numbers<kNumbers> head(int slot) const {
    Numbers<kNumbers> numbers{};
    SPLAT_UNROLL
    for (int i = 0; i < kQuads; ++i) {
      const Quad quad = quads[i][slot];
      memcpy(numbers.at + 4 * i, &quad, sizeof(quad));
    }
    return numbers;
  }

  // Its values are zero where they lie in the tail, which a slope never does.
  SPLAT_DEVICE Drawable<P> without_tail(int slot) const {
    return bit_cast<Drawable<P>>(head(slot));
  }

  // Calls blend(i, tile, raw alpha, offset, values) for splat `first + i` and each of the lane's
  // pixels. `column` and `row` are the first pixel's, from the anchor, and `bit` is its bit.
  template <int kStack, class Blend>
  SPLAT_DEVICE void for_each_in_group(uint32_t first, float column, float row, uint32_t bit,
                                      Blend blend) const {
    // All loads come first, since none may move past a store that `blend` makes.
    Drawable<P> group[kGroup];
    Run runs[kTail ? kTail : 1];
    SPLAT_UNROLL
    for (int j = 0; j < kTail; ++j) runs[j] = tails[j][first / kGroup];
    SPLAT_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      Numbers<kNumbers> numbers = head(first + i);
      SPLAT_UNROLL
      for (int j = 0; j < kTail; ++j) numbers.at[4 * kQuads + j] = runs[j].at[i];
      group[i] = bit_cast<Drawable<P>>(numbers);
    }
    SPLAT_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      SPLAT_UNROLL
      for (int tile = 0; tile < kStack; ++tile) {
        const auto& splat = group[i].splat;
        const auto at = splat.offset_at(column, tile ? row + tile * kTileHeight : row);
        blend(i, tile, splat.clipped(exp2f(splat.log2_alpha(at)), bit), at, group[i].values);
      }
    }
  }
};

constexpr int kScanned = 4;  // Entries that a lane reads at a time.
constexpr int kQueueSize = 256;
static_assert(kQueueSize >= (kScanned + 1) * kWarp);

template <class P>
struct WalkStorage {
  Gathered<P> gathered;
  uint32_t queue[kQueueSize];
};

template <class P, class Tiles>
class TileWalk {
 public:
  SPLAT_DEVICE TileWalk(WalkStorage<P>& storage, const PassArguments& a, const WarpPlace& place,
                        Tiles tiles)
      : storage_(storage),
        reader_(a, place.view),
        corner_{place.viewport.origin.left + tiles.left, place.viewport.origin.top + tiles.top},
        is_coarse_(place.patch.level > 0),
        column_(in_register<float>(tiles.column() - tiles.left)),
        row_(in_register<float>(tiles.row(0) - tiles.top + tiles.below_anchor())),
        next_entries_(a.binned.entries.at(a.job.batch, place.view) + place.patch.begin + lane_id()),
        unscanned_(place.patch.end - place.patch.begin) {
    SPLAT_UNROLL
    for (int tile = 0; tile < Tiles::kCount; ++tile) {
      bits_ |= block_bit(tiles.left, tiles.top + tile * kTileHeight, place.patch.level);
    }
    read_ahead();
  }

  SPLAT_DEVICE bool has_more() const { return unscanned_ > 0 || head_ != tail_; }

  // Returns how many splats it gathered. The other slots hold splats that draw nothing.
  SPLAT_DEVICE int gather() {
    while (tail_ - head_ < kWarp && unscanned_ > 0) scan();
    __syncwarp();
    int count = min<uint32_t>(tail_ - head_, kWarp);
    if (count == 0) return 0;
    // A lane past the end reads the last splat again, which costs no more memory traffic.
    bool is_kept = lane_id() < count;
    const uint32_t index = storage_.queue[(head_ + min(lane_id(), count - 1)) % kQueueSize];
    const Record record = reader_.record(index);
    Drawable<P> drawable{P::InTile::of(record, corner_), reader_.values(index, record)};
    head_ += count;

    int slot = lane_id();
    if (is_coarse_) {
      // A coarse cell's blocks are larger than a tile, so its masks let too much through.
      is_kept &= Reach(record.splat, corner_).touches(kTileWidth, Tiles::kHeight);
      is_kept &= !drawable.splat.is_hidden();
      const uint32_t kept = ballot(is_kept);
      count = __popc(kept);
      slot = is_kept ? rank_in(kept) : count + rank_in(~kept);
    }
    if (!is_kept) drawable.splat.hide();
    storage_.gathered.put(slot, drawable);
    storage_.gathered.indices[slot] = index;
    __syncwarp();
    return count;
  }

  template <class Blend>
  SPLAT_DEVICE void for_each_in_group(int first, Blend blend) const {
    storage_.gathered.template for_each_in_group<Tiles::kCount>(first, column_, row_,
                                                                earlier_lanes_ + 1, blend);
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

  WalkStorage<P>& storage_;
  const SplatReader<P> reader_;
  const Corner corner_;  // In the image.
  const bool is_coarse_;
  const float column_, row_;
  const Entry* next_entries_;
  int32_t unscanned_;
  const uint32_t earlier_lanes_ = in_register((1u << lane_id()) - 1);
  uint32_t bits_ = 0, head_ = 0, tail_ = 0;
  Entry ahead_[kScanned];
};

}  // namespace jax_splat
