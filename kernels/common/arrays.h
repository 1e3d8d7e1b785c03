// The arrays that stages read and write, in named groups.
#pragma once

#include <initializer_list>

#include "common/batch.h"
#include "math/cells.h"

namespace jax_splat {

// What every stage needs to know about a call.
struct Job {
  Batch batch;
  uint32_t views;
  uint32_t count;     // Gaussians in a scene.
  uint32_t capacity;  // List entries in a view.
  ImageSize size;
  Options options;
};

// `T` is `const float` for inputs and `float` for outputs and gradients.
template <class T>
struct SceneArrays {
  Batched<T> means, log_scales, quats, opacity_logits;
  Batched<T> colors;  // Plain, or the first coefficient of the harmonics.
  Batched<T> rest;
  int32_t coefficients;  // Or kPlainColor.

  SPLAT_INLINE Axes axes() const {
    return means.axes | log_scales.axes | quats.axes | opacity_logits.axes | colors.axes |
           rest.axes;
  }

  template <class Visit>
  void for_each(Visit visit) {
    for (auto* array : {&means, &log_scales, &quats, &opacity_logits, &colors, &rest})
      visit(*array);
  }
};

template <class T>
struct CameraArrays {
  Batched<T> poses, focals, centers;

  SPLAT_INLINE explicit operator bool() const { return poses || focals || centers; }
};

// The float fields of the public `Splats`.
template <class T>
struct SplatArrays {
  Batched<T> means, conics, opacities, colors, depths;

  template <class Visit>
  void for_each(Visit visit) {
    for (auto* array : {&means, &conics, &opacities, &colors, &depths}) visit(*array);
  }
};

template <class T>
struct Picture {
  Batched<T> image, alpha;
};

struct Stats {
  Batched<int32_t> visible, invalid, wanted_capacity;
};

struct alignas(8) Entry {
  uint32_t index;  // Of a Gaussian.
  uint32_t mask;   // The blocks of the cell that it reaches.
};

// 32×32 pixels, and the list of the cell that they lie in.
struct alignas(16) Patch {
  uint16_t left, top;
  uint32_t begin, end;
  int32_t level;
};

// All that blending reads, and so the residuals of the backward pass.
struct Drawing {
  Batched<Splat> splats;  // Like `colors`, written only where the box is not empty.
  Batched<Color> colors;
  Batched<Entry> entries;  // Cell after cell, each by rising depth, ties by index.
  Batched<Patch> patches;  // Roughly longest list first, so that no long one starts last.
};

// Sums over one view's boxes, from which its level is chosen.
struct Tally {
  unsigned long long entries[kLevels];
  uint32_t visible, invalid;
};

// Entries from `begin` to `end` of one view, which are sorted as a unit.
struct alignas(16) Segment {
  uint32_t view, begin, end;
  uint32_t is_split;  // It has moved from the unsorted arrays to the sorted ones.
};

struct QueueSizes {
  uint32_t long_lists, segments;
};

struct SortScratch {
  Batched<Box> boxes;
  Batched<Entry> unsorted_entries;
  Batched<uint32_t> unsorted_keys, sorted_keys;
  Batched<uint32_t> starts;  // Of each cell's list, and the end of the last.
  Segment *long_lists, *segments;

  // These three lie together, and `bin` clears them first.
  QueueSizes* queue_sizes;
  Tally* tallies;
  Batched<uint32_t> counters;
  size_t cleared_bytes;
};

}  // namespace jax_splat
