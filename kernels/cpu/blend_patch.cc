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

SPLAT_INLINE int tile_left(const Patch& patch, int tile) {
  return patch.left + tile % kBlocksAcross * kTileWidth;
}

SPLAT_INLINE int tile_top(const Patch& patch, int tile) {
  return patch.top + tile / kBlocksAcross * kTileHeight;
}

// Each pixel's place in its tile.
struct TileGrid {
  Floats columns[kVectors], rows[kVectors];

  SPLAT_INLINE TileGrid() {
    for (int pixel = 0; pixel < kTilePixels; ++pixel) {
      lane_of(columns[pixel / kLanes], pixel % kLanes) = pixel % kTileWidth;
      lane_of(rows[pixel / kLanes], pixel % kLanes) = pixel / kTileWidth;
    }
  }
};

// Calls visit(vector of pixels, lane, column, row) for each pixel of the patch.
template <class State, class Visit>
SPLAT_INLINE void for_each_pixel(const Patch& patch, State (&pixels)[kTiles][kVectors],
                                 Visit visit) {
  for (int tile = 0; tile < kTiles; ++tile) {
    for (int pixel = 0; pixel < kTilePixels; ++pixel) {
      visit(pixels[tile][pixel / kLanes], pixel % kLanes,
            tile_left(patch, tile) + pixel % kTileWidth,
            tile_top(patch, tile) + pixel / kTileWidth);
    }
  }
}

template <class State>
SPLAT_INLINE uint32_t stopped_among(uint32_t tiles, const State (&pixels)[kTiles][kVectors]) {
  uint32_t stopped = 0;
  for (; tiles; tiles &= tiles - 1) {
    const int tile = __builtin_ctz(tiles);
    Floats light = pixels[tile][0].light;
    for (int i = 1; i < kVectors; ++i) light = greater(light, pixels[tile][i].light);
    stopped |= uint32_t{greatest_of(light) <= kMinTransmittance} << tile;
  }
  return stopped;
}

// Calls draw(index, splat, color, tiles) for each entry that reaches a tile which has not stopped.
template <class State, class Draw>
SPLAT_INLINE void walk(const Job& job, const Drawing& drawing, uint32_t view, const Patch& patch,
                       const State (&pixels)[kTiles][kVectors], Draw draw) {
  const Entry* entries = drawing.entries.at(job.batch, view);
  const Splat* splats = drawing.splats.at(job.batch, view);
  const Color* colors = drawing.colors.at(job.batch, view);
  uint32_t blocks = 0;
  for (int tile = 0; tile < kTiles; ++tile) {
    blocks |= block_bit(tile_left(patch, tile), tile_top(patch, tile), patch.level);
  }
  uint32_t live = ~stopped_among(~0u, pixels), touched = 0;
  for (uint32_t position = patch.begin; position < patch.end && live; ++position) {
    if (position + kPrefetchDistance < patch.end) {
      __builtin_prefetch(splats + entries[position + kPrefetchDistance].index);
      __builtin_prefetch(colors + entries[position + kPrefetchDistance].index);
    }
    const Entry entry = entries[position];
    uint32_t tiles = entry.mask & blocks;
    if (tiles && patch.level > 0) {
      const Reach reach(splats[entry.index]);
      tiles =
          reach.block_mask(reach.box(job.size), patch.left / kPatchSide, patch.top / kPatchSide, 0);
    }
    if ((tiles &= live)) draw(entry.index, splats[entry.index], colors[entry.index].rgb, tiles);
    touched |= tiles;
    if (position % kEntriesPerStopCheck == 0) {
      live &= ~stopped_among(touched, pixels);
      touched = 0;
    }
  }
}

// One lock costs less than nine atomic additions, and two patches seldom meet on a splat.
SPLAT_INLINE void add_locked(Moments& to, const MomentSums<Floats>& sums) {
  const float total = sum_of(sums.total), u = sum_of(sums.u), v = sum_of(sums.v);
  const float uu = sum_of(sums.uu), uv = sum_of(sums.uv), vv = sum_of(sums.vv);
  const Vec3 color{sum_of(sums.color.r), sum_of(sums.color.g), sum_of(sums.color.b)};
  void* lock = &to.unused[0];
  while (__atomic_test_and_set(lock, __ATOMIC_ACQUIRE)) sched_yield();
  to.total += total, to.u += u, to.v += v, to.uu += uu, to.uv += uv, to.vv += vv;
  to.color.rgb = to.color.rgb + color;
  __atomic_clear(static_cast<bool*>(lock), __ATOMIC_RELEASE);
}

}  // namespace

template <>
void blend_patch<kLanes>(const BlendArguments& a, uint32_t view, const Patch& patch) {
  const TileGrid grid;
  const float max_alpha = a.job.options.max_alpha;
  Pixel<Floats> pixels[kTiles][kVectors];
  for (int tile = 0; tile < kTiles; ++tile) {
    const float columns = a.job.size.width - tile_left(patch, tile);
    const float rows = a.job.size.height - tile_top(patch, tile);
    for (int i = 0; i < kVectors; ++i) {
      pixels[tile][i] = Pixel<Floats>::start((grid.columns[i] < columns) & (grid.rows[i] < rows));
    }
  }
  walk(a.job, a.drawing, view, patch, pixels, [&](uint32_t, Splat splat, Vec3 rgb, uint32_t tiles) {
    for (; tiles; tiles &= tiles - 1) {
      const int tile = __builtin_ctz(tiles);
      const TileSplat near = relative_to(splat, tile_left(patch, tile), tile_top(patch, tile));
      for (int i = 0; i < kVectors; ++i) {
        const auto at = offset_at(near, grid.columns[i], grid.rows[i]);
        pixels[tile][i].blend(power_of_two(log2_alpha(near, at)), rgb, max_alpha);
      }
    }
  });
  for_each_pixel(patch, pixels, [&](Pixel<Floats>& pixel, int lane, int column, int row) {
    const Vec3 color{lane_of(pixel.color.r, lane), lane_of(pixel.color.g, lane),
                     lane_of(pixel.color.b, lane)};
    a.store_pixel(view, column, row, color, lane_of(pixel.transmittance, lane));
  });
}

template <>
void blend_patch_backward<kLanes>(const BlendBackwardArguments& a, uint32_t view,
                                  const Patch& patch) {
  if (patch.begin == patch.end) return;
  const TileGrid grid;
  const float max_alpha = a.job.options.max_alpha;
  PixelGradient<Floats> pixels[kTiles][kVectors];
  for_each_pixel(patch, pixels, [&](PixelGradient<Floats>& pixel, int lane, int column, int row) {
    const PixelGradient<float> start = a.load_pixel(view, column, row);
    lane_of(pixel.light, lane) = start.light;
    lane_of(pixel.behind, lane) = start.behind;
    lane_of(pixel.d_color.r, lane) = start.d_color.r;
    lane_of(pixel.d_color.g, lane) = start.d_color.g;
    lane_of(pixel.d_color.b, lane) = start.d_color.b;
  });
  Moments* moments = a.moments[view];
  walk(a.job, a.drawing, view, patch, pixels,
       [&](uint32_t index, Splat splat, Vec3 rgb, uint32_t tiles) {
         __builtin_prefetch(moments + index, 1);
         MomentSums<Floats> sums{};
         for (; tiles; tiles &= tiles - 1) {
           const int tile = __builtin_ctz(tiles);
           const TileSplat near = relative_to(splat, tile_left(patch, tile), tile_top(patch, tile));
           for (int i = 0; i < kVectors; ++i) {
             PixelGradient<Floats>& pixel = pixels[tile][i];
             const auto at = offset_at(near, grid.columns[i], grid.rows[i]);
             const auto d = pixel.blend(power_of_two(log2_alpha(near, at)), rgb, max_alpha);
             sums.add_row(d.log_alpha, d.log_alpha * at.u, d.log_alpha * at.u * at.u, at.v);
             sums.add_color(d.weight, pixel.d_color);
           }
         }
         add_locked(moments[index], sums);
       });
}

}  // namespace jax_splat
