// What every stage needs to know about a call.
#pragma once

#include "footprints/all.h"
#include "stages/batch.h"
#include "stages/options.h"

namespace jax_splat {

// Where one view's window lies. Boxes and patches count pixels from `origin`, which is the anchor
// at or before the window's corner.
struct Viewport {
  Corner origin;  // In the image.
  Corner window;  // From the origin.
  Box drawn;      // The part of the window that is inside the image, from the origin.

  SPLAT_INLINE bool draws(int column, int row) const {
    return (column >= drawn.left) & (column < drawn.right) & (row >= drawn.top) &
           (row < drawn.bottom);
  }
};

struct Job {
  Batch batch;
  uint32_t first_view, views;  // All of them, or the group that is being drawn.
  uint32_t count;              // Gaussians in a scene.
  uint32_t capacity;           // List entries in a view.
  int32_t channels;
  int32_t parts;                   // Matrices in the motion.
  int32_t picks;                   // For each pixel.
  int32_t coefficients;            // Of the harmonics, or zero for plain colours.
  ImageSize size;                  // Of the camera's whole image.
  ImageSize window;                // Of the outputs.
  ImageSize grid;                  // Of the area that is cut into cells.
  Batched<const int32_t> corners;  // The window's top and left, if there is a window.
  Batched<float> periods;          // If the picture wraps.
  Batched<float> rays;             // Of the window's pixels, if the options have any.
  Batched<float> d_rays;           // Their tangent, or each view's sums for their gradient.
  Options options;
  bool is_deterministic;
  bool has_image;
  bool is_slice;  // Of a batch, so that its buffers may begin anywhere in XLA's.

  SPLAT_INLINE bool is_wide() const { return channels != 3; }
  SPLAT_INLINE int extra_quads() const { return jax_splat::extra_quads(options.extras); }
  SPLAT_INLINE int64_t pixels() const { return int64_t{window.width} * window.height; }
  SPLAT_INLINE uint32_t patches() const { return cells_of(grid, 0).count(); }

  // `kMayWrap` is false where the caller knows that it does not.
  template <bool kMayWrap = true>
  SPLAT_INLINE float period(uint32_t view) const {
    const float period = kMayWrap && periods ? *periods.at(batch, view) : 0;
    return is_finite(period) ? period : 0;
  }

  // Of a traced `project`, only the opacities and colours are read. Their derivatives are the same.
  Job untraced() const {
    Job job = *this;
    job.options = options.with_only<kAllProjected>();
    return job;
  }

  SPLAT_INLINE void set_window(ImageSize window_size, bool can_move) {
    const int32_t margin = can_move ? kAnchorSide - 1 : 0;
    window = window_size;
    grid = {window.width + margin, window.height + margin};
  }

  SPLAT_INLINE Viewport viewport(uint32_t view) const {
    if (!corners) return {{0, 0}, {0, 0}, whole(size)};
    // Any window further out is as empty as one at these limits.
    const int32_t* corner = corners.at(batch, view);
    const int32_t top = clamp(corner[0], -kMaxSide, kMaxSide),
                  left = clamp(corner[1], -kMaxSide, kMaxSide);
    const Corner origin{left & -kAnchorSide, top & -kAnchorSide};
    const auto edge = [](int32_t at, int32_t start, int32_t length, int32_t from) {
      return static_cast<uint16_t>(clamp(at, start, start + length) - from);
    };
    return {origin,
            {left - origin.left, top - origin.top},
            {edge(0, left, window.width, origin.left), edge(0, top, window.height, origin.top),
             edge(size.width, left, window.width, origin.left),
             edge(size.height, top, window.height, origin.top)}};
  }
};

}  // namespace jax_splat
