// What the blend stages are given, and how they read and write a pixel.
#pragma once

#include "common/rows.h"
#include "math/blend.h"

namespace jax_splat {

SPLAT_INLINE bool is_inside(ImageSize size, int column, int row) {
  return (column < size.width) & (row < size.height);
}

struct BlendArguments {
  Job job;
  Drawing drawing;
  Batched<const float> background;
  Picture<float> picture;

  SPLAT_INLINE void store_pixel(uint32_t view, int column, int row, Vec3 color,
                                float transmittance) const {
    if (!is_inside(job.size, column, row)) return;
    const int64_t pixel = row * job.size.width + column;
    reinterpret_cast<Vec3*>(picture.image[view])[pixel] =
        color + transmittance * load<Vec3>(background, job.batch, view, 0);
    picture.alpha[view][pixel] = 1 - transmittance;
  }
};

struct BlendBackwardArguments {
  Job job;
  Drawing drawing;
  Picture<const float> picture, d_picture;
  Batched<Moments> moments;  // Cleared beforehand, and added to.

  SPLAT_INLINE PixelGradient<float> load_pixel(uint32_t view, int column, int row) const {
    if (!is_inside(job.size, column, row)) return {};
    const int64_t pixel = row * job.size.width + column;
    return start_gradient(row_of<Vec3>(picture.image, job.batch, view, pixel),
                          row_of<float>(picture.alpha, job.batch, view, pixel),
                          load<Vec3>(d_picture.image, job.batch, view, pixel),
                          load<float>(d_picture.alpha, job.batch, view, pixel));
  }
};

}  // namespace jax_splat
