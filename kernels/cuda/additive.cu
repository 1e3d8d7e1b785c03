// The additive sum. A warp owns a tile and a lane a pixel, so each pixel is written once and there
// are no atomics. The warp finds its splats as blending does, but never stops early.
#include "common/additive.h"
#include "cuda/tile_walk.h"

namespace jax_splat {

template <int kColors>
struct AdditivePass : Pass<kColors, 0> {};

template <int kColors>
struct Drawable<AdditivePass<kColors>> {
  struct Painted {
    Values<AdditivePass<kColors>> colors;
    uint32_t lanes;  // Those whose pixel is inside the splat's box.
  };

  CenteredSplat splat;
  Painted values;

  SPLAT_DEVICE static Drawable of(const Record& stored, Values<AdditivePass<kColors>> colors,
                                  Corner tile) {
    const auto record = same_bits<AdditiveRecord>(stored);
    return {record.relative_to(tile.left, tile.top & -kAnchorSide),
            {colors, record.pixels_in_tile(tile.left, tile.top)}};
  }

  SPLAT_DEVICE bool is_hidden() const { return values.lanes == 0; }
  SPLAT_DEVICE void hide() { values.lanes = 0; }
};

namespace {

// Blocks that a multiprocessor should hold: 64 registers a lane, or 128 with many channels.
constexpr int kFewChannelsBlocks = 16, kManyChannelsBlocks = 8;

template <int kColors>
__global__ void __launch_bounds__(kBlendThreads,
                                  kColors <= 4 ? kFewChannelsBlocks : kManyChannelsBlocks)
    additive_kernel(const __grid_constant__ BlendArguments a) {
  using P = AdditivePass<kColors>;
  __shared__ WalkStorage<P> storage[kBlendWarps];
  const WarpPlace place(a);
  const TileStack<1> tile(place);
  Pixel<P, float> pixel{};

  if (place.patch.begin < place.patch.end) {
    const uint32_t own_lane = pinned(1u << lane_id());
    TileWalk<P, TileStack<1>> walk(warp_element(storage), a, place, tile);
    while (walk.has_more()) {
      const int count = walk.gather();
      SPLAT_UNROLL
      for (int first = 0; first < kWarp; first += Gathered<P>::kGroup) {
        if (first >= count) break;
        walk.for_each_in_group(first, [&](int, int, float weight, Offset<float>, const auto& own) {
          add_weighted(pixel.sums, weight, (own.lanes & own_lane) != 0, own.colors.at);
        });
      }
    }
  }
  a.store_pixel(place.view, a.job.viewport(place.view), tile.column(), tile.row(0), pixel);
}

}  // namespace

void sum_additive(Device& device, const BlendArguments& a) {
  with_color_count(a.job, a.job.channels - a.first_channel, [&](auto colors) {
    launch(device, additive_kernel<decltype(colors)::value>, blend_blocks(a.job), kBlendThreads, a);
  });
}

}  // namespace jax_splat
