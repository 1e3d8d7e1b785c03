// Contributions and picks. A task owns a patch, and a vector lane a pixel.
#include "cpu/blend_patch.h"
#include "cpu/patch_walk.h"

namespace jax_splat {
namespace {

template <class P>
void sum_pass(const ContributionArguments& a, uint32_t view, const Patch& patch) {
  const BlendRules rules = a.rules();
  PatchWalk<P, MaskedPixel> walk(a, view, patch);
  walk.start(
      [&](int column, int row) { return a.load_pixel<P>(view, walk.viewport, column, row); });
  walk.for_each_splat(
      [&](uint32_t index, const auto& record, Values<P>, uint32_t tiles) SPLAT_LAMBDA {
        Contribution<Lanes> own{};
        walk.cover(record, tiles,
                   [&](MaskedPixel<P, Lanes>& pixels, Lanes raw_alpha, auto&)
                       SPLAT_LAMBDA { own.add(pixels.blend(raw_alpha, rules)); });
        a.add(view, index, {sum_of(own.total), greatest_of(own.largest), sum_of(own.pixels)});
      });
}

template <class P>
void pick_pass(const PickArguments& a, uint32_t view, const Patch& patch) {
  const BlendRules rules = a.rules();
  PatchWalk<P, PickingPixel> walk(a, view, patch);
  walk.start(
      [&](int column, int row) { return a.load_pixel<P>(view, walk.viewport, column, row); });
  walk.for_each_splat([&](uint32_t index, const auto& record, Values<P>, uint32_t tiles)
                          SPLAT_LAMBDA {
                            walk.cover(record, tiles,
                                       [&](PickingPixel<P, Lanes>& pixels, Lanes raw_alpha, auto&)
                                           SPLAT_LAMBDA { pixels.blend(raw_alpha, index, rules); });
                          });
  walk.finish([&](int column, int row, const PickingPixel<P, float>& pixel) {
    a.store_pixel(view, walk.viewport, column, row, pixel);
  });
}

}  // namespace

template <>
void sum_patch<kLanes>(const ContributionArguments& a, uint32_t view, const Patch& patch) {
  a.with_plain_pass([&](auto pass) { sum_pass<decltype(pass)>(a, view, patch); });
}

template <>
void pick_patch<kLanes>(const PickArguments& a, uint32_t view, const Patch& patch) {
  a.with_plain_pass([&](auto pass) { pick_pass<decltype(pass)>(a, view, patch); });
}

}  // namespace jax_splat
