// Where the sums of blending's backward pass go.
#pragma once

#include "stages/blending.h"

namespace jax_splat {

template <class Footprint>
constexpr int kTraceNumbers = 0;
template <bool kRays, bool kThick, bool kFilter>
constexpr int kTraceNumbers<TracedAs<kRays, kThick, kFilter>> = !kFilter ? 4 : (kThick ? 8 : 6);

// For one view. A splat's sums are handled as quads, in the order of `Moments`, and then its extras
// or its wide colours, its `TraceMoments`, and a probe's sums if `Moments` has no room for them.
template <class P>
class SumWriter {
 public:
  static constexpr int kFirstValue = P::kIsWide ? 8 : kShapeMoments;
  static constexpr int kValuesEnd = kFirstValue + P::kValues;
  static constexpr int kFirstTrace = 4 * divide_up(kValuesEnd, 4);
  // A pass for one footprint leaves the last ones zero.
  static constexpr int kTraceEnd = kFirstTrace + kTraceNumbers<typename P::Footprint>;
  static constexpr bool kHasAbsoluteQuad = P::kIsProbed && (P::kIsSloped || P::kWraps);
  static constexpr int kFirstAbsolute = kHasAbsoluteQuad ? kTraceEnd : kFirstValue + P::kDepth + 1;
  static constexpr int kNumbers = P::kIsProbed   ? kFirstAbsolute + 2 + P::kWraps
                                  : P::kIsTraced ? kTraceEnd
                                                 : kValuesEnd;
  static constexpr int kQuads = divide_up(kNumbers, 4);

  SPLAT_INLINE SumWriter(const BlendBackwardArguments& a, uint32_t view)
      : moments_(a.sums.moments.memory[view]), row_bytes_(a.sums.moments.row_bytes) {
    if constexpr (P::kHasExtras) {
      others_ = a.sums.extras[view];
      others_per_row_ = wanted_others_ = a.extra_quads<P>();
    }
    if constexpr (kHasAbsoluteQuad) absolutes_ = a.sums.absolutes[view];
    if constexpr (P::kIsTraced) traces_ = a.sums.traces[view];
    if (P::kIsWide && a.sums.colors) {
      others_per_row_ = divide_up(a.job.channels, 4);
      others_ = a.sums.colors.at(a.job.batch, view) + a.first_channel / 4;
      wanted_others_ = others_per_row_ - a.first_channel / 4;
    }
  }

  template <class Real>
  SPLAT_INLINE static Real number(const MomentSums<P, Real>& sums, int i) {
    if (i < kShapeMoments) return sums.shape[i];
    if constexpr (P::kIsTraced) {
      const TraceSums<Real>& t = sums.trace;
      const Real all[] = {t.w.x,      t.w.y,      t.w.z,          t.thickness,
                          t.filter.x, t.filter.y, t.filter_depth, t.filter_turns};
      if (i >= kFirstTrace && i < kTraceEnd) return all[i - kFirstTrace];
    }
    if (P::kIsProbed && i >= kFirstAbsolute && i < kNumbers)
      return sums.absolute[i - kFirstAbsolute];
    return i >= kFirstValue && i < kValuesEnd ? sums.values[i - kFirstValue] : Real{};
  }

  // Null if that quad is not wanted.
  SPLAT_INLINE Quad* quad(uint32_t index, int i) const {
    constexpr int kInMoments = P::kIsWide ? 2 : 3;
    if (i < kInMoments)
      return reinterpret_cast<Quad*>(&MomentRows::in(moments_, row_bytes_, index)) + i;
    if (kHasAbsoluteQuad && i == kQuads - 1)
      return P::kIsTraced && !absolutes_ ? nullptr : absolutes_ + index;
    if (P::kIsTraced && 4 * i >= kFirstTrace && i < kQuads)
      return reinterpret_cast<Quad*>(traces_ + index) + (i - kFirstTrace / 4);
    if (i - kInMoments >= wanted_others_) return nullptr;
    return others_ + int64_t{index} * others_per_row_ + (i - kInMoments);
  }

 private:
  char* moments_;
  uint32_t row_bytes_;
  Quad *others_ = nullptr, *absolutes_ = nullptr;
  TraceMoments* traces_ = nullptr;
  int32_t others_per_row_ = 1, wanted_others_ = 0;
};

}  // namespace jax_splat
