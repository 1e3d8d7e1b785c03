// A task owns a patch, whose pixels stay in the L1 cache, and a vector lane owns a pixel. The task
// reads its list once, and blends each splat into the tiles that its mask names.
#include "cpu/blend_patch.h"

#include <sched.h>

#include "cpu/lanes.h"

namespace jax_splat {
namespace {

constexpr int kTiles = kBlocksAcross * kBlocksDown, kVectors = kTilePixels / kLanes;

// Looking for tiles that have stopped costs about as much as blending a splat into them.
constexpr uint32_t kEntriesPerStopCheck = 32;
constexpr uint32_t kPrefetchDistance = 8;

// A patch's pixels. `State` is a struct of `Real`s, as Pixel and PixelGradient are.
template <class P, template <class, class> class State>
class PatchWalk {
 public:
  SPLAT_INLINE PatchWalk(const PassArguments& a, uint32_t view, const Patch& patch)
      : viewport(a.job.viewport(view)), a_(a), view_(view), patch_(patch) {
    for (int pixel = 0; pixel < 2 * kTilePixels; ++pixel) {
      lane_of(columns_[pixel / kLanes], pixel % kLanes) = pixel % kTileWidth;
      lane_of(rows_[pixel / kLanes], pixel % kLanes) = pixel / kTileWidth;
    }
  }

  // Sets each pixel to state_at(column, row).
  template <class StateAt>
  SPLAT_INLINE void start(StateAt state_at) {
    for_each_pixel([&](Lanes* fields, int lane, int column, int row) {
      const auto numbers = same_bits<Numbers<kFields>>(state_at(column, row));
      for (int i = 0; i < kFields; ++i) lane_of(fields[i], lane) = numbers.at[i];
    });
  }

  // Calls take(column, row, state) for each pixel.
  template <class Take>
  SPLAT_INLINE void finish(Take take) {
    for_each_pixel([&](Lanes* fields, int lane, int column, int row) {
      Numbers<kFields> numbers;
      for (int i = 0; i < kFields; ++i) numbers.at[i] = lane_of(fields[i], lane);
      take(column, row, same_bits<State<P, float>>(numbers));
    });
  }

  // Calls draw(index, splat, values, tiles) for each entry that reaches a tile which has not
  // stopped.
  template <class Draw>
  SPLAT_INLINE void for_each_splat(Draw draw) {
    const Entry* entries = a_.drawing.entries.at(a_.job.batch, view_);
    const SplatReader<P> reader(a_, view_);
    const Corner corner{viewport.origin.left + patch_.left, viewport.origin.top + patch_.top};
    uint32_t blocks = 0;
    for (int tile = 0; tile < kTiles; ++tile)
      blocks |= block_bit(left_of(tile), top_of(tile), patch_.level);
    uint32_t live = ~stopped_among(~0u), touched = 0;
    for (uint32_t position = patch_.begin; position < patch_.end && live; ++position) {
      const Record& ahead =
          reader.record(entries[lesser(position + kPrefetchDistance, patch_.end - 1)].index);
      __builtin_prefetch(&ahead.splat), __builtin_prefetch(&ahead.paint.depth);
      const Entry entry = entries[position];
      const Record& record = reader.record(entry.index);
      uint32_t tiles = entry.mask & blocks;
      if (tiles && patch_.level > 0) tiles = Reach(record.splat, corner).block_mask(0);
      if ((tiles &= live))
        draw(entry.index, record.splat, reader.values(entry.index, record), tiles);
      touched |= tiles;
      if (position % kEntriesPerStopCheck == 0) {
        live &= ~stopped_among(touched);
        touched = 0;
      }
    }
  }

  // Calls blend(pixels, raw alpha, offset) for each vector of pixels in `tiles`.
  template <class Blend>
  SPLAT_INLINE void cover(Splat splat, uint32_t tiles, Blend blend) {
    for (; tiles; tiles &= tiles - 1) {
      const int tile = __builtin_ctz(tiles), below_anchor = top_of(tile) % kAnchorSide;
      const TileSplat near = relative_to(splat, viewport.origin.left + left_of(tile),
                                         viewport.origin.top + top_of(tile) - below_anchor);
      const Lanes* rows = rows_ + below_anchor / kTileHeight * kVectors;
      for (int i = 0; i < kVectors; ++i) {
        const auto at = offset_at(near, columns_[i], rows[i]);
        blend(pixels_[tile][i], power_of_two(log2_alpha(near, at)), at);
      }
    }
  }

  const Viewport viewport;

 private:
  static constexpr int kFields = sizeof(State<P, float>) / sizeof(float);

  SPLAT_INLINE int left_of(unsigned tile) const {
    return patch_.left + tile % kBlocksAcross * kTileWidth;
  }
  SPLAT_INLINE int top_of(unsigned tile) const {
    return patch_.top + tile / kBlocksAcross * kTileHeight;
  }

  template <class Visit>
  SPLAT_INLINE void for_each_pixel(Visit visit) {
    for (int tile = 0; tile < kTiles; ++tile) {
      for (unsigned pixel = 0; pixel < kTilePixels; ++pixel) {
        visit(reinterpret_cast<Lanes*>(&pixels_[tile][pixel / kLanes]), pixel % kLanes,
              left_of(tile) + pixel % kTileWidth, top_of(tile) + pixel / kTileWidth);
      }
    }
  }

  SPLAT_INLINE uint32_t stopped_among(uint32_t tiles) const {
    uint32_t stopped = 0;
    for (; tiles; tiles &= tiles - 1) {
      const int tile = __builtin_ctz(tiles);
      Lanes light = pixels_[tile][0].light;
      for (int i = 1; i < kVectors; ++i) light = greater(light, pixels_[tile][i].light);
      stopped |= uint32_t{greatest_of(light) <= kMinTransmittance} << tile;
    }
    return stopped;
  }

  const PassArguments& a_;
  const uint32_t view_;
  const Patch patch_;
  Lanes columns_[2 * kVectors], rows_[2 * kVectors];  // Of an anchor's pixels.
  State<P, Lanes> pixels_[kTiles][kVectors];
};

// One lock for a Gaussian costs less than an atomic addition for each of its sums, and two patches
// seldom meet on a Gaussian.
template <class P>
SPLAT_INLINE void add_locked(const SumWriter<P>& writer, uint32_t index,
                             const MomentSums<P, Lanes>& sums) {
  float totals[4 * writer.kQuads];
  SPLAT_UNROLL
  for (int i = 0; i < 4 * writer.kQuads; ++i)
    totals[i] = i < writer.kNumbers ? sum_of(writer.number(sums, i)) : 0;
  bool* lock = lock_for_row(index);
  while (__atomic_test_and_set(lock, __ATOMIC_ACQUIRE)) sched_yield();
  SPLAT_UNROLL
  for (int i = 0; i < writer.kQuads; ++i) {
    Quad* quad = writer.quad(index, i);
    for (int j = 0; quad && j < 4; ++j) quad->at[j] += totals[4 * i + j];
  }
  __atomic_clear(lock, __ATOMIC_RELEASE);
}

template <class P>
void blend_pass(const BlendArguments& a, uint32_t view, const Patch& patch) {
  const BlendRules rules = a.rules();
  PatchWalk<P, Pixel> walk(a, view, patch);
  walk.start([&](int column, int row) {
    return Pixel<P, float>{walk.viewport.draws(column, row) ? 1.0f : 0.0f, 1, {}};
  });
  walk.for_each_splat(
      [&](uint32_t, const Splat& splat, Values<P> values, uint32_t tiles) SPLAT_LAMBDA {
        walk.cover(splat, tiles,
                   [&](Pixel<P, Lanes>& pixels, Lanes raw_alpha, Offset<Lanes> at)
                       SPLAT_LAMBDA { pixels.blend(raw_alpha, at, values, rules); });
      });
  walk.finish([&](int column, int row, const Pixel<P, float>& pixel) {
    a.store_pixel(view, walk.viewport, column, row, pixel);
  });
}

template <class P>
void blend_pass_backward(const BlendBackwardArguments& a, uint32_t view, const Patch& patch) {
  const BlendRules rules = a.rules();
  const SumWriter<P> writer(a, view);
  PatchWalk<P, PixelGradient> walk(a, view, patch);
  walk.start(
      [&](int column, int row) { return a.load_pixel<P>(view, walk.viewport, column, row); });
  walk.for_each_splat([&](uint32_t index, const Splat& splat, Values<P> values,
                          uint32_t tiles) SPLAT_LAMBDA {
    __builtin_prefetch(writer.quad(index, 0), 1), __builtin_prefetch(writer.quad(index, 2), 1);
    MomentSums<P, Lanes> sums{};
    walk.cover(splat, tiles,
               [&](PixelGradient<P, Lanes>& pixels, Lanes raw_alpha, Offset<Lanes> at)
                   SPLAT_LAMBDA {
                     const LayerGradient<Lanes> d = pixels.blend(raw_alpha, at, values, rules);
                     sums.add_row(d.log_alpha, d.log_alpha * at.u, d.log_alpha * at.u * at.u, at.v);
                     sums.add_values(d.weight, at, pixels.d_sums, rules);
                   });
    add_locked(writer, index, sums);
  });
}

}  // namespace

template <>
void blend_patch<kLanes>(const BlendArguments& a, uint32_t view, const Patch& patch) {
  a.with_pass([&](auto pass) { blend_pass<decltype(pass)>(a, view, patch); });
}

template <>
void blend_patch_backward<kLanes>(const BlendBackwardArguments& a, uint32_t view,
                                  const Patch& patch) {
  if (patch.begin == patch.end) return;
  a.with_pass([&](auto pass) { blend_pass_backward<decltype(pass)>(a, view, patch); });
}

}  // namespace jax_splat
