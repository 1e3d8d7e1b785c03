// Blending and its derivative. A task owns a patch, and a vector lane a pixel.
#include "cpu/blend_patch.h"

#include <sched.h>

#include "cpu/patch_walk.h"

namespace jax_splat {
namespace {

SPLAT_CALLED_ON_HOST void add_deterministically(const BlendBackwardArguments& a, Quad& sums,
                                                Quad terms) {
  for (int i = 0; i < 4; ++i) {
    uint32_t& bound = *IntegerSums::bound_of(sums.at + i);
    if (a.accumulation == Accumulation::kBounds) {
      bound = max(bound, magnitude_bits(terms.at[i]));
    } else {
      *a.integer_sums.integer_of(sums.at + i) +=
          FixedPoint(bound, a.integer_sums.bits).encode(terms.at[i]);
    }
  }
}

// One lock for a Gaussian costs less than an atomic addition for each of its sums, and two patches
// seldom meet on a Gaussian.
template <class P>
SPLAT_INLINE void add_locked(const BlendBackwardArguments& a, const SumWriter<P>& writer,
                             uint32_t index, const MomentSums<P, Lanes>& sums) {
  Quad totals[SumWriter<P>::kQuads];
  SPLAT_UNROLL
  for (int i = 0; i < 4 * writer.kQuads; ++i)
    totals[i / 4].at[i % 4] = i < writer.kNumbers ? sum_of(writer.number(sums, i)) : 0;
  // Views may share the sums of wide colours. Otherwise each has its own, and its own locks.
  bool* lock = lock_for(
      P::kIsWide ? index : reinterpret_cast<uintptr_t>(writer.quad(index, 0)) / sizeof(Moments));
  while (__atomic_test_and_set(lock, __ATOMIC_ACQUIRE)) sched_yield();
  const auto add_each = [&](auto add) SPLAT_LAMBDA {
    SPLAT_UNROLL
    for (int i = 0; i < SumWriter<P>::kQuads; ++i) {
      if (Quad* quad = writer.quad(index, i)) add(*quad, totals[i]);
    }
  };
  if (a.accumulation == Accumulation::kFloats) {
    add_each([](Quad& to, Quad terms) SPLAT_LAMBDA {
      SPLAT_UNROLL
      for (int i = 0; i < 4; ++i) to.at[i] += terms.at[i];
    });
  } else {
    add_each([&](Quad& to, Quad terms) SPLAT_LAMBDA { add_deterministically(a, to, terms); });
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
  walk.for_each_splat([&](uint32_t, const auto& record, Values<P> values,
                          uint32_t tiles) SPLAT_LAMBDA {
    walk.cover(record, tiles, [&](Pixel<P, Lanes>& pixels, Lanes raw_alpha, auto& at) SPLAT_LAMBDA {
      pixels.blend(raw_alpha, at, values, rules);
    });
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
  walk.for_each_splat(
      [&](uint32_t index, const auto& record, Values<P> values, uint32_t tiles) SPLAT_LAMBDA {
        __builtin_prefetch(writer.quad(index, 0), 1), __builtin_prefetch(writer.quad(index, 2), 1);
        MomentSums<P, Lanes> sums{};
        walk.cover(record, tiles,
                   [&](PixelGradient<P, Lanes>& pixels, Lanes raw_alpha, auto& at) SPLAT_LAMBDA {
                     const LayerGradient<P, Lanes> d = pixels.blend(raw_alpha, at, values, rules);
                     const Lanes gu = d.log_alpha * at.u;
                     if (!P::kIsTraced) sums.add_row(d.log_alpha, gu, gu * at.u, at.v);
                     sums.add(d, at, record.splat.whitening, values, pixels.d_sums, rules);
                   });
        add_locked(a, writer, index, sums);
      });
  if (!P::kHasRays || !rules.follows_rays) return;
  walk.finish([&](int column, int row, const PixelGradient<P, float>& pixel) {
    a.store_pixel(view, walk.viewport, column, row, pixel);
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
  a.with_backward_pass([&](auto pass) { blend_pass_backward<decltype(pass)>(a, view, patch); });
}

}  // namespace jax_splat
