// The 2D Gaussians of `render_additive`, which are summed in no order, and their derivative.
#pragma once

#include <stddef.h>

#include "footprints/reach.h"
#include "math/precision.h"

namespace jax_splat {

// Weights below 2⁻²⁰, which is just under 1e-6, are left out.
constexpr float kLog2MinWeight = -20, kMinWeight = 0x1p-20f;

// In GSASR's coordinates, which run from −1 at the first pixel to 1 at the last. Also holds the
// gradient of that.
struct Gaussian2D {
  Vec3 shape;  // σx, σy, ρ
  Vec2 center;

  SPLAT_INLINE bool is_valid() const {
    return is_finite(shape) & is_finite(center) & (shape.x > 0) & (shape.y > 0) &
           (fabsf(shape.z) < 1);
  }

  // sqrt(1 − ρ²), in a form that does not cancel.
  SPLAT_INLINE float thinness() const { return sqrtf((1 - shape.z) * (1 + shape.z)); }
};

// Pixels from `begin` up to but without `end`.
struct Span {
  int32_t begin, end;
};

// One side of the image, from those coordinates to pixels. A side of one pixel has it at 0.
class PixelAxis {
 public:
  explicit PixelAxis(int32_t pixels)
      : middle_(0.5 * (pixels - 1)), scale_(pixels > 1 ? middle_ : 1), step_(1 / scale_) {}

  struct Placed {
    float mean, remainder;  // Their sum is the centre, in pixels from the image's edge.
    float sigma;
  };

  // σ is kept where its square and its inverse's square fit in float32. A wider Gaussian is flat
  // over any image, so shrinking it about the middle changes no weight. A narrower one is far
  // below what positions resolve.
  SPLAT_INLINE Placed place(float center, float sigma) const {
    constexpr float kNarrowest = 0x1p-40f, kWidest = 0x1p40f;
    if (sigma > kWidest) center = center / sigma * kWidest;
    const double exact = center * scale_ + (middle_ + 0.5);
    const float mean = exact;
    return {mean, static_cast<float>(exact - mean),
            clamp(sigma, kNarrowest, kWidest) * static_cast<float>(scale_)};
  }

  // The pixels of `clip` within `dmax` of a centre. The one nearest to each edge is decided by
  // GSASR's own float32 test.
  SPLAT_INLINE Span within(float center, float dmax, Span clip) const {
    const auto nearest = [&](float at) {
      const float pixel = at * static_cast<float>(scale_) + static_cast<float>(middle_);
      return static_cast<int32_t>(rintf(clamp<float>(pixel, clip.begin, clip.end - 1)));
    };
    const auto is_inside = [&](int32_t pixel) {
      return fabsf(static_cast<float>((pixel - middle_) * step_) - center) <= dmax;
    };
    const int32_t first = nearest(center - dmax), last = nearest(center + dmax);
    return {first + !is_inside(first), last + is_inside(last)};
  }

 private:
  double middle_, scale_, step_;
};

// A splat relative to some pixel. Unlike a projected one it subtracts the centre before it whitens,
// since no blur keeps it from being far smaller than a pixel.
struct CenteredSplat : Once {
  Whitening whitening;
  Vec2 center;

  template <class Real>
  SPLAT_INLINE Real v_at(Real row) const {
    return whitening.yy * (row - center.y);
  }

  template <class Real>
  SPLAT_INLINE Row<Real> row_at(Real row) const {
    return {whitening.xy * (row - center.y), -v_at(row) * v_at(row)};
  }

  template <class Real>
  SPLAT_INLINE Real u_at(const Row<Real>& row, Real column) const {
    return fma(broadcast<Real>(whitening.xx), column - center.x, row.u);
  }
};

// Lies in a Record's memory. Binning reads only `splat`.
struct alignas(16) AdditiveRecord {
  Splat splat;  // Its opacity only tells Reach where to end.
  Vec3 color;
  Bfloat16 remainder_x, remainder_y;  // What rounding took from the mean.
  Box box;                            // In the image. Nothing is drawn outside it.

  SPLAT_INLINE CenteredSplat relative_to(int left, int top) const {
    return {{},
            splat.whitening,
            {(splat.mean.x - (left + 0.5f)) + widen(remainder_x),
             (splat.mean.y - (top + 0.5f)) + widen(remainder_y)}};
  }
};

static_assert(offsetof(AdditiveRecord, color) == offsetof(Record, values));

struct Additive {
  static constexpr bool kOccludes = false, kWraps = false, kIsTraced = false, kHasRays = false;

  struct InTile : CenteredSplat {
    uint32_t pixels;  // Those inside the splat's box.

    SPLAT_INLINE static InTile of(const Record& stored, Corner tile, float) {
      const auto record = bit_cast<AdditiveRecord>(stored);
      return {record.relative_to(tile.left, tile.top & -kAnchorSide),
              pixels_in_tile(record.box, tile)};
    }

    template <class Real, class Bits>
    SPLAT_INLINE Real clipped(Real alpha, Bits bit) const {
      return (bit & pixels) != 0 ? alpha : Real{};
    }

    SPLAT_INLINE void hide() { pixels = 0; }
    SPLAT_INLINE bool is_hidden() const { return pixels == 0; }
  };

  // The cut is made at each pixel, so that the sum does not depend on which tiles list a splat.
  template <class Real>
  SPLAT_INLINE static Layer<Real> composite(Real&, Real alpha, BlendRules) {
    return {alpha >= kMinWeight, typename Layer<Real>::Mask{}, alpha};
  }
};

struct PixelAxes {
  PixelAxis x, y;
};

// Leaves the colour at zero. The box is empty if none of the given pixels is reached.
SPLAT_INLINE AdditiveRecord make_record(const Gaussian2D& g, const PixelAxes& pixel_axes,
                                        float dmax, Span columns, Span rows) {
  AdditiveRecord record{};
  if (columns.begin >= columns.end || rows.begin >= rows.end) return record;
  columns = pixel_axes.x.within(g.center.x, dmax, columns);
  rows = pixel_axes.y.within(g.center.y, dmax, rows);
  const PixelAxis::Placed x = pixel_axes.x.place(g.center.x, g.shape.x);
  const PixelAxis::Placed y = pixel_axes.y.place(g.center.y, g.shape.y);
  const float across = kExponentScale / g.thinness();
  const Whitening whitening{across / x.sigma, -g.shape.z * across / y.sigma,
                            kExponentScale / y.sigma};
  // Reach sees only the rounded mean, so its ellipse grows by the remainder.
  const Vec2 shift = whitening * Vec2{x.remainder, y.remainder};
  const float radius = sqrtf(-kLog2MinWeight) + fabsf(shift.x) + fabsf(shift.y);
  if (columns.begin >= columns.end || rows.begin >= rows.end || !is_finite(radius * radius))
    return record;
  record.splat = {{x.mean, y.mean}, whitening, radius * radius + kLog2MinAlpha};
  narrow(x.remainder, record.remainder_x);
  narrow(y.remainder, record.remainder_y);
  record.box = Reach(record.splat, {0, 0})
                   .box({static_cast<uint16_t>(columns.begin), static_cast<uint16_t>(rows.begin),
                         static_cast<uint16_t>(columns.end), static_cast<uint16_t>(rows.end)});
  return record;
}

// Sums over one Gaussian's pixels: of g = ∂L/∂ln weight times u, v, u², uv and v², and then of the
// weight times each channel's cotangent.
template <int kColors, class Real>
struct AdditiveSums {
  static constexpr int kFirstColor = 5, kNumbers = kFirstColor + kColors;

  Real at[kNumbers];

  SPLAT_INLINE void add(Real weight, Offset<Real> offset, const float (&colors)[kColors],
                        const Real (&d_pixel)[kColors]) {
    Real d_weight = colors[0] * d_pixel[0];
    SPLAT_UNROLL
    for (int c = 1; c < kColors; ++c)
      d_weight = fma(broadcast<Real>(colors[c]), d_pixel[c], d_weight);
    const Real g = weight * d_weight, gu = g * offset.u, gv = g * offset.v;
    at[0] += gu, at[1] += gv, at[2] = fma(gu, offset.u, at[2]);
    at[3] = fma(gu, offset.v, at[3]), at[4] = fma(gv, offset.v, at[4]);
    SPLAT_UNROLL
    for (int c = 0; c < kColors; ++c)
      at[kFirstColor + c] = fma(weight, d_pixel[c], at[kFirstColor + c]);
  }
};

// With q = sqrt(1 − ρ²), ln weight = −(u² + v²)/2 for u = (dx/σx − ρ·dy/σy)/q and v = dy/σy. The
// sums hold u and v times kExponentScale.
template <int kColors>
SPLAT_INLINE Gaussian2D make_record_backward(const Gaussian2D& g,
                                             const AdditiveSums<kColors, float>& sums) {
  const float u = kPerOffset * sums.at[0], v = kPerOffset * sums.at[1];
  const float uu = kPerSquare * sums.at[2], uv = kPerSquare * sums.at[3],
              vv = kPerSquare * sums.at[4];
  const float q = g.thinness(), lean = g.shape.z / q;
  return {{(uu + lean * uv) / g.shape.x, (vv - lean * uv) / g.shape.y, (uv - lean * uu) / q},
          {u / q / g.shape.x, (v - lean * u) / g.shape.y}};
}

// The transpose of that: the coefficients of d ln weight in u, v, u², uv and v².
SPLAT_INLINE Numbers<5> make_record_tangent(const Gaussian2D& g, const Gaussian2D& t) {
  const float q = g.thinness(), lean = g.shape.z / q;
  const float wider = t.shape.x / g.shape.x, taller = t.shape.y / g.shape.y, turn = t.shape.z / q;
  const float down = t.center.y / g.shape.y;
  return {{kPerOffset * (t.center.x / q / g.shape.x - lean * down), kPerOffset * down,
           kPerSquare * (wider - lean * turn), kPerSquare * (lean * (wider - taller) + turn),
           kPerSquare * taller}};
}

}  // namespace jax_splat
