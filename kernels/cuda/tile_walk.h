// How a warp finds its tiles' splats: it scans the cell's list, queues the entries that have its
// bits, and gathers 32 of their records at a time into shared memory.
//
// Blending is bound by its reads of that memory and by its arithmetic. So the lane that gathers a
// splat also works out what each row of pixels shares, and a pixel reads only its own row's part.
#pragma once

#include "cuda/device.h"
#include "cuda/warp.h"

namespace jax_splat {

// Warps never wait for each other. In a larger block a slow tile would hold more of them idle, and
// smaller ones could not be started fast enough for a large picture.
constexpr int kBlendWarps = 4, kBlendThreads = kBlendWarps * kWarp;
constexpr int kBlendBlocksPerPatch = kBlocksAcross * kBlocksDown / kBlendWarps;

inline int64_t blend_blocks(const Job& job, int64_t walks) {
  return walks * job.patches() * kBlendBlocksPerPatch;
}

inline int64_t blend_blocks(const Job& job) { return blend_blocks(job, job.views); }

// A warp's place in the grid. The walks, which are mostly one for each view, take turns, so that
// the longest lists of all of them start first.
struct WarpPlace {
  uint32_t walk, view;
  Patch patch;
  uint32_t index;  // Among the patch's warps.

  SPLAT_DEVICE explicit WarpPlace(const PassArguments& a)
      : WarpPlace(a, a.job.views, [&](uint32_t walk) { return a.job.first_view + walk; }) {}

  template <class ViewOf>
  SPLAT_DEVICE WarpPlace(const PassArguments& a, uint32_t walks, ViewOf view_of) {
    const uint32_t item = blockIdx.x / kBlendBlocksPerPatch;
    const uint32_t rank = walks == 1 ? item : item / walks;
    walk = item - rank * walks;
    view = view_of(walk);
    patch = a.binned.patches.at(a.job.batch, view)[rank];
    index = blockIdx.x % kBlendBlocksPerPatch * kBlendWarps + warp_id();
  }
};

// `kStack` tiles, one above the other, which one warp owns. A lane has that many pixels of one row.
// They lie apart, so that neighbouring lanes touch neighbouring memory.
template <int kStack>
struct TileStack {
  static constexpr int kCount = kStack, kHeight = kStack * kTileHeight;
  static constexpr int kRowLanes = kTileWidth / kStack;

  int left, top;

  SPLAT_DEVICE explicit TileStack(const WarpPlace& place)
      : left(place.patch.left + place.index % kBlocksAcross * kTileWidth),
        top(place.patch.top + place.index / kBlocksAcross * kHeight) {}

  SPLAT_DEVICE int below_anchor() const {
    return kHeight == kAnchorSide ? 0 : top & (kAnchorSide - 1);
  }

  // This lane's pixels, from the tiles' corner.
  SPLAT_DEVICE static int column(int pixel) { return lane_id() % kRowLanes + pixel * kRowLanes; }
  SPLAT_DEVICE static int row() { return lane_id() / kRowLanes; }

  // The lanes with a pixel that has not stopped.
  template <class P, template <class, class> class State>
  SPLAT_DEVICE static uint32_t live_lanes(const State<P, float> (&pixels)[kStack]) {
    if (!P::Footprint::kOccludes) return kAllLanes;
    return ballot(max(pixels[0].transmittance, pixels[kStack - 1].transmittance) >
                  kMinTransmittance);
  }
};

// Other passes lack the registers for two tiles.
template <class P>
constexpr int kMostTiles =
    P::kValues <= 4 && !P::kIsWide && !P::kWraps && !P::kHasRays && P::Footprint::kOccludes ? 2 : 1;

// Calls run(tiles). Where splats reach at least that many patches on average, half of the warps
// take two tiles each, since a splat is then read once for both. The result is the same.
template <class P, class Run>
SPLAT_DEVICE void with_tiles(const WarpPlace& place, float patches_per_splat, Run run) {
  if constexpr (kMostTiles<P> == 2) {
    if (place.patch.splat_size >= patches_per_splat * Patch::kSizeSteps) {
      if (place.index < kBlocksAcross * kBlocksDown / 2) run(TileStack<2>(place));
      return;
    }
  }
  run(TileStack<1>(place));
}

// The values come first: with three of them, all else that a pixel reads is in the same quad.
template <class P>
struct Drawable {
  Values<P> values;
  typename P::InTile splat;
};

// 32 splats in shared memory.
template <class P>
struct Gathered {
  // Splats are blended this many at a time, without branches.
  static constexpr int kGroup = P::kValues > 6 || P::kIsTraced ? 2 : 4;
  static constexpr int kQuads = divide_up<int>(sizeof(Drawable<P>), sizeof(Quad));

  struct alignas(16) RowPair {
    Row<float> at[2];
  };

  Quad quads[kQuads][kWarp];
  // The padding moves each row to the next four banks.
  RowPair rows[P::kIsTraced ? 1 : kMostTiles<P> * kTileHeight][kWarp / 2 + 1];
  uint32_t indices[kWarp];

  SPLAT_DEVICE void put(int slot, const Drawable<P>& drawable) {
    Quad whole[kQuads] = {};
    memcpy(whole, &drawable, sizeof(drawable));
    SPLAT_UNROLL
    for (int i = 0; i < kQuads; ++i) quads[i][slot] = whole[i];
  }

  // The compiler drops the loads of what the caller does not use.
  SPLAT_DEVICE Drawable<P> get(int slot) const {
    Quad whole[kQuads];
    SPLAT_UNROLL
    for (int i = 0; i < kQuads; ++i) whole[i] = quads[i][slot];
    Drawable<P> drawable;
    memcpy(&drawable, whole, sizeof(drawable));
    return drawable;
  }
};

// Looking whether all of a warp's pixels have stopped costs about as much as blending a splat.
constexpr int kSplatsPerStopCheck = 8;

constexpr int kScanned = 4;  // Entries that a lane reads at a time.
constexpr int kQueueSize = 256;
static_assert(kQueueSize >= (kScanned + 1) * kWarp);

// A walk that prunes must find each entry again.
template <class P, bool kPrunes = false>
struct WalkStorage {
  Gathered<P> gathered;
  alignas(8) uint32_t
      queue[kQueueSize][1 + kPrunes];  // A Gaussian, and how far its entry is from the list's end.
};

template <class P, class Tiles, bool kPrunes = false>
class TileWalk {
 public:
  SPLAT_DEVICE TileWalk(WalkStorage<P, kPrunes>& storage, const PassArguments& a,
                        const WarpPlace& place, Corner origin, Tiles tiles)

      : storage_(storage),
        reader_(a, place.view),
        rules_(a.rules()),
        corner_{origin.left + tiles.left, origin.top + tiles.top},
        period_(a.job.period<P::kWraps>(place.view)),
        is_coarse_(place.patch.level > 0),
        first_row_(tiles.below_anchor()),
        column_(in_register<float>(tiles.column(0))),
        own_rows_(storage.gathered.rows[P::kIsTraced ? 0 : in_register(tiles.row())]),
        end_(a.binned.entries.at(a.job.batch, place.view) + place.patch.end),
        next_(end_ - (place.patch.end - place.patch.begin) + lane_id()),
        unscanned_(place.patch.end - place.patch.begin) {
    SPLAT_UNROLL
    for (int tile = 0; tile < Tiles::kCount; ++tile) {
      bits_ |= block_bit(tiles.left, tiles.top + tile * kTileHeight, place.patch.level);
    }
    if constexpr (P::kHasRays) {
      ray = a.ray(place.view, a.job.viewport(place.view), tiles.left + tiles.column(0),
                  tiles.top + tiles.row());
    }
    read_ahead();
    fetch();
  }

  Vec3 ray{};  // Of this lane's pixel. A pass with rays has one tile.

  // Gathers the next splats and calls blend(their number, rules), unless the list has ended or
  // no lane is live. The other slots hold splats that draw nothing.
  template <class Blend>
  SPLAT_DEVICE bool next(uint32_t live_lanes, Blend blend) {
    if (fetched_ == 0 || !live_lanes) return false;
    // Few splats are opaque enough to be clamped. The margin is for the rounding of exp2 and log2.
    const float log2_opacity = record_.splat.log2_opacity;
    bool is_special = log2_opacity > log2(rules_.max_alpha) - 1e-5f;
    if constexpr (P::kIsTraced) is_special |= record_.trace.may_reach_camera_plane(log2_opacity);
    const bool may_clamp = kMostTiles<P> == 1 || ballot(is_special);
    const int count = stage(live_lanes);
    fetch();
    BlendRules unclamped = rules_;
    unclamped.may_clamp = false;
    may_clamp ? blend(count, rules_) : blend(count, unclamped);
    return true;
  }

  // Calls blend(i, raw alphas, offsets, values) for splat `first + i` of a group, with the lane's
  // pixels.
  template <class Blend>
  SPLAT_DEVICE void for_each_in_group(uint32_t first, Blend blend) const {
    constexpr int kGroup = Gathered<P>::kGroup;
    // All loads come first, since none may move past a store that `blend` makes.
    Drawable<P> group[kGroup];
    typename Gathered<P>::RowPair pairs[kGroup / 2];
    SPLAT_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      group[i] = storage_.gathered.get(first + i);
      if (i % 2 == 0 && !P::kIsTraced) pairs[i / 2] = own_rows_[first / 2 + i / 2];
    }
    SPLAT_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      const auto& splat = group[i].splat;
      const float row = first_row_ + Tiles::row();
      float alphas[Tiles::kCount];
      decltype(P::at(splat, row, row, ray, rules_)) offsets[Tiles::kCount];
      SPLAT_UNROLL
      for (int pixel = 0; pixel < Tiles::kCount; ++pixel) {
        const float column = pixel ? column_ + Tiles::kRowLanes : column_;
        if constexpr (P::kIsTraced) {
          offsets[pixel] = P::at(splat, column, row, ray, rules_);
        } else {
          offsets[pixel] = sample(splat, column, row, pairs[i / 2].at[i % 2]);
        }
        alphas[pixel] = splat.clipped(exp2f(offsets[pixel].log2_alpha), earlier_lanes_ + 1);
      }
      blend(i, alphas, offsets, group[i].values);
    }
  }

  // Takes the tiles' bits from the entries of the gathered splats that are not in `slots`. In a
  // coarse cell, other tiles share those bits.
  SPLAT_DEVICE void keep_only(uint32_t slots) const {
    if (!is_coarse_ && staged_from_end_ > 0 && !(slots >> staged_slot_ & 1))
      atomicAnd(&end_[-staged_from_end_].mask, ~bits_);
  }

 private:
  // These loads, like those of `fetch`, are in flight while the warp blends.
  SPLAT_DEVICE void read_ahead() {
    const int32_t own = unscanned_ - lane_id();
    SPLAT_UNROLL
    for (int i = 0; i < kScanned; ++i) ahead_[i] = i * kWarp < own ? next_[i * kWarp] : Entry{};
  }

  SPLAT_DEVICE void scan() {
    SPLAT_UNROLL
    for (int i = 0; i < kScanned; ++i) {
      const bool is_hit = ahead_[i].mask & bits_;
      const uint32_t hits = ballot(is_hit);
      const uint32_t slot = (tail_ + __popc(hits & earlier_lanes_)) % kQueueSize;
      if (is_hit) {
        storage_.queue[slot][0] = ahead_[i].index;
        if constexpr (kPrunes) storage_.queue[slot][1] = unscanned_ - lane_id() - i * kWarp;
      }
      tail_ += __popc(hits);
    }
    next_ += kScanned * kWarp, unscanned_ -= kScanned * kWarp;
    read_ahead();
  }

  // Takes an entry from the queue for each lane, and starts to load its record.
  SPLAT_DEVICE void fetch() {
    while (tail_ - head_ < kWarp && unscanned_ > 0) scan();
    __syncwarp();
    fetched_ = min<uint32_t>(tail_ - head_, kWarp);
    if (fetched_ == 0) return;
    // A lane past the end reads the last splat again, which costs no more memory traffic.
    const uint32_t* queued = storage_.queue[(head_ + min(lane_id(), fetched_ - 1)) % kQueueSize];
    index_ = queued[0], from_end_ = kPrunes && lane_id() < fetched_ ? queued[kPrunes] : 0;
    record_ = reader_.whole(index_);
    head_ += fetched_;
  }

  // Puts the fetched splats into shared memory, and returns how many it kept.
  SPLAT_DEVICE int stage(uint32_t live_lanes) {
    Drawable<P> drawable{reader_.values(index_, record_), P::InTile::of(record_, corner_, period_)};
    int count = fetched_, slot = lane_id();
    bool is_kept = slot < count;
    staged_from_end_ = from_end_;
    // A coarse cell's blocks are larger than a tile, so its masks let too much through. So do any
    // once most pixels have stopped, which at the rim of a far object is for thousands of splats.
    const bool is_mostly_stopped = Tiles::kCount == 1 && __popc(live_lanes) <= kWarp / 2;
    if (is_coarse_ || is_mostly_stopped) {
      const WrappedReach reach(record_.splat, corner_, P::kWraps ? period_ : 0);
      if (is_coarse_) is_kept &= reach.touches(kTileWidth, Tiles::kHeight);
      if (is_mostly_stopped)
        is_kept &=
            (pixels_in_tile(reach.box({0, 0, kTileWidth, kTileHeight}), {}) & live_lanes) != 0;
      is_kept &= !drawable.splat.is_hidden();
      const uint32_t kept = ballot(is_kept);
      count = __popc(kept);
      slot = is_kept ? rank_in(kept) : count + rank_in(~kept);
    }
    staged_slot_ = slot;
    if (!is_kept) drawable.splat.hide();
    Gathered<P>& gathered = storage_.gathered;
    __syncwarp();
    gathered.put(slot, drawable);
    gathered.indices[slot] = index_;
    if constexpr (!P::kIsTraced) {
      SPLAT_UNROLL
      for (int row = 0; row < Tiles::kHeight; ++row)
        reinterpret_cast<Row<float>*>(gathered.rows[row])[slot] =
            drawable.splat.row_at(first_row_ + row);
    }
    __syncwarp();
    return count;
  }

  WalkStorage<P, kPrunes>& storage_;
  const SplatReader<P> reader_;
  const BlendRules rules_;
  const Corner corner_;  // In the image.
  const float period_;
  const bool is_coarse_;
  const float first_row_, column_;  // From the anchor: the tiles' top, and this lane's first pixel.
  const typename Gathered<P>::RowPair* own_rows_;
  const uint32_t earlier_lanes_ = in_register((1u << lane_id()) - 1);
  uint32_t bits_ = 0;

  Entry* const end_;
  const Entry* next_;
  int32_t unscanned_;
  Entry ahead_[kScanned];
  uint32_t head_ = 0, tail_ = 0;

  // What `fetch` took: how many entries, and this lane's.
  int fetched_;
  uint32_t index_;
  int32_t from_end_, staged_from_end_, staged_slot_;
  std::conditional_t<P::kIsTraced, TracedRecord, Record> record_;
};

}  // namespace jax_splat
