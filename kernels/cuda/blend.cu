// Blending. A warp owns one or two tiles and a lane one or two pixels. The warp sees only the
// splats that reach its own pixels, and leaves as soon as all of those have stopped.
#include "cuda/tile_walk.h"

namespace jax_splat {
namespace {

template <class P>
constexpr float kTwoTilesFrom = P::kIsTraced ? 4 : 2;  // Patches that a splat reaches on average.

// Many small splats give a tile nothing: they fall between its pixels, or on those that have
// stopped. A kernel that prunes takes them out of the tile's list, so that the backward pass is
// spared them.
template <bool kKeepsTransmittance, bool kMayPrune, class P, class Tiles>
SPLAT_DEVICE void blend_tiles(const BlendArguments& a, const WarpPlace& place, Tiles tiles,
                              WalkStorage<P, kMayPrune>& storage) {
  constexpr bool kPrunes = kMayPrune && Tiles::kCount == 1;
  const Viewport viewport = a.job.viewport(place.view);
  Pixel<P, float> pixels[Tiles::kCount];
  SPLAT_UNROLL
  for (int i = 0; i < Tiles::kCount; ++i) {
    pixels[i] = {
        viewport.draws(tiles.left + tiles.column(i), tiles.top + tiles.row()) ? 1.0f : 0.0f, 1, {}};
  }

  if (place.patch.begin < place.patch.end) {
    TileWalk<P, Tiles, kMayPrune> walk(storage, a, place, viewport.origin, tiles);
    const auto blend_gathered = [&](int count, BlendRules rules) {
      uint32_t used = 0;
      SPLAT_UNROLL
      for (int first = 0; first < kWarp; first += Gathered<P>::kGroup) {
        const bool is_check = first > 0 && first % kSplatsPerStopCheck == 0;
        if (first >= count || (is_check && !tiles.live_lanes(pixels))) break;
        walk.for_each_in_group(
            first, [&](int slot, auto alphas, auto offsets, const Values<P>& values) {
              if (kPrunes && pixels[0].transmittance > kMinTransmittance && alphas[0] >= kMinAlpha)
                used |= 1u << (first + slot);
              SPLAT_UNROLL
              for (int i = 0; i < Tiles::kCount; ++i)
                pixels[i].blend(alphas[i], offsets[i], values, rules);
            });
      }
      if (kPrunes) walk.keep_only(warp_or(used));
    };
    while (walk.next(tiles.live_lanes(pixels), blend_gathered)) {
    }
  }

  SPLAT_UNROLL
  for (int i = 0; i < Tiles::kCount; ++i) {
    if (!kKeepsTransmittance) pixels[i].final_transmittance = pixels[i].transmittance;
    a.store_pixel(place.view, a.job.viewport(place.view), tiles.left + tiles.column(i),
                  tiles.top + tiles.row(), pixels[i]);
  }
}

template <class P, bool kKeepsTransmittance, bool kMayPrune>
__global__ void __launch_bounds__(kBlendThreads,
                                  P::kValues > 4 || P::kMayFollowRays ? 4 : 6 - P::kHasRays)
    blend_kernel(const __grid_constant__ BlendArguments a) {
  await_previous_kernel();
  __shared__ WalkStorage<P, kMayPrune> storage[kBlendWarps];
  const WarpPlace place(a);
  WalkStorage<P, kMayPrune>& own = warp_element(storage);
  with_tiles<P>(place, kTwoTilesFrom<P>,
                [&](auto tiles) { blend_tiles<kKeepsTransmittance>(a, place, tiles, own); });
}

}  // namespace

void blend(Device& device, const BlendArguments& a) {
  const auto run = [&](auto pass) {
    using P = decltype(pass);
    // Only an alpha, a background, or a pixel that its first splat stops needs the final
    // transmittance. It costs an instruction for each pixel and splat, so plain colours have a
    // kernel without.
    constexpr bool kOccludes = P::Footprint::kOccludes,
                   kAlways = P::kValues > 3 || P::kHasRays || !kOccludes;
    const bool keeps =
        a.picture.alpha || a.background || a.job.options.max_alpha > 1 - 2 * kMinTransmittance;
    const bool has_backward = static_cast<bool>(a.picture.covered);
    const auto kernel =
        keeps ? (has_backward ? blend_kernel<P, true, kOccludes> : blend_kernel<P, true, false>)
              : (has_backward ? blend_kernel<P, kAlways, kOccludes>
                              : blend_kernel<P, kAlways, false>);
    launch(device, kernel, blend_blocks(a.job), kBlendThreads, a);
  };
  if (!a.with_quick_traced_pass(run)) a.with_pass(run);
}

}  // namespace jax_splat
