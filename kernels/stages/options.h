// Which lens, footprint and outputs a call has, and its settings.
#pragma once

#include "footprints/all.h"
#include "lenses/all.h"
#include "stages/extras.h"

namespace jax_splat {

// What a call may ask of projection beyond a still scene's colours through a plain pinhole. A
// kernel that is compiled for fewer of them needs fewer registers.
enum Feature : uint32_t {
  kOptics = 1,  // Any other lens, radial depth, or a rolling shutter.
  kMotion = 2,
  kOutputs = 4,  // A sloped depth, or extras.
  kCameraGradient = 8,
  kAllProjected = 15,
  kTracing = 16,
  kAllFeatures = 31,
};

// Exported functions hold these numbers, so new ones go at the end.
enum class Drawing : int32_t { kProjected, kRay, kSurfel };
constexpr const char* kDrawingNames[] = {"projected", "ray", "surfel"};

struct Options {
  float near, far, blur, max_alpha;
  int32_t lens, footprint;  // Indices in `Lenses` and `Footprints`.
  int32_t distortions;      // How many coefficients are given.
  Drawing drawing;          // The footprint, as users name it.
  Depth depth;
  ExtraSet extras;
  bool antialias, is_radial, has_shutter, has_motion, has_variance, wraps;
  bool has_rays;  // If it is traced, and not through a plain pinhole or along parallel rays.
  // Between the two steps, `conics` holds the whitening and `depth_slopes` the slope per whitened
  // offset, and their cotangents are those of Projected::Gradient. Needles then lose nothing.
  bool is_whitened;

  SPLAT_INLINE bool is_sloped() const { return depth >= Depth::kSurface; }
  SPLAT_INLINE bool is_traced() const { return drawing != Drawing::kProjected; }
  SPLAT_INLINE bool needs_slope() const { return is_sloped() || is_traced(); }
  SPLAT_INLINE int trace_quads() const { return is_traced() ? Trace::quads(has_rays) : 0; }

  // A traced footprint needs the true Jacobian, so its lens is told of no edge to clamp that at.
  SPLAT_INLINE ImageSize lens_size(ImageSize size) const {
    return is_traced() ? ImageSize{INT32_MAX, INT32_MAX} : size;
  }

  uint32_t features() const {
    return (lens != kPlainLens || is_radial || has_shutter ? kOptics : 0) |
           (has_motion ? kMotion : 0) | (is_sloped() || extras ? kOutputs : 0) |
           (is_traced() ? kTracing : 0);
  }

  // For options that have no other features. It says so in constants, and the compiler drops the
  // other code.
  template <uint32_t kFeatures>
  SPLAT_INLINE Options with_only() const {
    Options o = *this;
    if (!(kFeatures & kOptics)) {
      o.lens = kPlainLens, o.distortions = 0;
      o.is_radial = o.has_shutter = o.wraps = o.has_rays = false;
    }
    if (!(kFeatures & kTracing)) o.drawing = Drawing::kProjected, o.has_rays = false;
    if (!(kFeatures & kMotion)) o.has_motion = false;
    if (!(kFeatures & kOutputs)) o.depth = Depth::kNone, o.extras = 0;
    return o;
  }

  static constexpr int32_t kPlainLens = Lenses::index_of<Pinhole>();
};

// Calls `run` with the first of the sets that has all of `features`, as a constant.
template <uint32_t... kSets, class Run>
void with_features(uint32_t features, Run run) {
  (void)(((features & ~kSets) == 0 && (run(std::integral_constant<uint32_t, kSets>{}), true)) ||
         ...);
}

// What limits one view's picture.
struct Bounds {
  ImageSize size;
  float fold;    // See `Lens::projects`.
  float period;  // In pixels, or 0 if the picture does not wrap.
  Vec2 cone;     // If traced, the cosine and sine of an angle from the axis that no ray exceeds.
};

}  // namespace jax_splat
