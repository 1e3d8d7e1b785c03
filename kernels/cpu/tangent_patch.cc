// The tangent of blending. A task owns a patch for one tangent, and a vector lane a pixel.
#include "cpu/blend_patch.h"
#include "cpu/patch_walk.h"

namespace jax_splat {
namespace {

template <class P>
void blend_pass(const BlendTangentArguments& a, uint32_t walk_index, uint32_t rank) {
  const BlendRules rules = a.rules();
  const WalkTangents<P> tangents(a, walk_index);
  const uint32_t view = tangents.view();
  PatchWalk<P, PixelTangents> walk(a, view, a.binned.patches.at(a.job.batch, view)[rank]);
  walk.start(
      [&](int column, int row) { return a.load_pixel<P>(view, walk.viewport, column, row); });
  walk.for_each_splat(
      [&](uint32_t index, const auto& record, Values<P> values, uint32_t tiles) SPLAT_LAMBDA {
        SplatTangent<P> own;
        memcpy(own.at, &tangents.moments(index), sizeof(Moments));
        tangents.complete(index, own);
        walk.cover(record, tiles,
                   [&](PixelTangents<P, Lanes>& pixels, Lanes raw_alpha, auto& at)
                       SPLAT_LAMBDA { pixels.blend(raw_alpha, at, values, &own, rules); });
      });
  walk.finish([&](int column, int row, const PixelTangents<P, float>& pixel) {
    a.store_tangent(view, walk.viewport, column, row, pixel, 0);
  });
}

}  // namespace

template <>
void blend_patch_tangent<kLanes>(const BlendTangentArguments& a, uint32_t walk, uint32_t rank) {
  a.with_pass([&](auto pass) { blend_pass<WithTangents<decltype(pass), 1>>(a, walk, rank); });
}

}  // namespace jax_splat
