// The arrays that stages read and write, in named groups. Most also serve for their gradients.
#pragma once

#include <initializer_list>

#include "stages/floats.h"
#include "stages/job.h"

namespace jax_splat {

struct SceneArrays {
  Floats means, log_scales, quats, opacity_logits;
  Floats colors;  // Plain, or the first coefficient of the harmonics.
  Floats rest;

  SPLAT_INLINE Axes axes() const {
    return means.axes | log_scales.axes | quats.axes | opacity_logits.axes | colors.axes |
           rest.axes;
  }

  template <class Visit>
  void for_each(Visit visit) {
    for (Floats* array : {&means, &log_scales, &quats, &opacity_logits, &colors, &rest}) {
      visit(*array);
    }
  }
};

struct CameraArrays {
  Batched<float> poses, focals, centers, distortions, shutters;
  Batched<float> folds, cones;  // They have no gradient.

  SPLAT_INLINE explicit operator bool() const { return poses || has_intrinsics() || shutters; }
  SPLAT_INLINE bool has_intrinsics() const { return focals || centers || distortions; }

  template <class Visit>
  void for_each(Visit visit) {
    for (Batched<float>* array : {&poses, &focals, &centers, &distortions, &shutters})
      visit(*array);
  }
};

struct MotionArrays {
  Batched<float> matrices;
  Batched<int32_t> parts;  // Absent if each Gaussian has its own matrix.
};

// All that projection reads.
struct Inputs {
  SceneArrays scene;
  CameraArrays cameras;
  MotionArrays motion;
};

// One row of the public `Splats`, or its gradient or tangent.
struct SplatRow {
  Vec2 mean;
  Symmetric2 conic;
  float opacity;
  Vec3 color;
  float depth;
  Vec2 slope;
  ExtraValues extras;
};

// The float fields of the public `Splats`.
struct SplatArrays {
  Floats means, conics, opacities, colors, depths, slopes;
  Floats extras[Extras::kSize];

  // Wide colours are left out.
  SPLAT_INLINE SplatRow load(const Job& job, uint32_t view, int64_t row) const {
    const auto get = [&](const Floats& array, auto zero) SPLAT_LAMBDA {
      return jax_splat::load<decltype(zero)>(array, job.batch, view, row);
    };
    SplatRow loaded{get(means, Vec2{}),      get(conics, Symmetric2{}),
                    get(opacities, float{}), job.is_wide() ? Vec3{} : get(colors, Vec3{}),
                    get(depths, float{}),    get(slopes, Vec2{})};
    for_each_extra(job.options.extras, [&](auto output, int index, int first) SPLAT_LAMBDA {
      loaded.extras.set(first, get(extras[index], typename decltype(output)::Value{}));
    });
    return loaded;
  }

  // For results, which are float32 and full on every axis.
  SPLAT_INLINE void store(const Options& options, uint32_t view, uint32_t row,
                          const SplatRow& splat) const {
    const auto put = [&](const Floats& array, auto value) SPLAT_LAMBDA {
      if (array) reinterpret_cast<decltype(value)*>(array[view])[row] = value;
    };
    put(means, splat.mean), put(conics, splat.conic), put(opacities, splat.opacity);
    put(colors, splat.color), put(depths, splat.depth), put(slopes, splat.slope);
    for_each_extra(options.extras, [&](auto output, int index, int first) SPLAT_LAMBDA {
      put(extras[index], splat.extras.get(output, first));
    });
  }

  template <class Visit>
  void for_each(Visit visit) {
    for (Floats* array : {&means, &conics, &opacities, &colors, &depths, &slopes}) visit(*array);
    for (Floats& array : extras) visit(array);
  }
};

struct ProbeArrays {
  Floats means, absolute_means, radii;
  Floats periods;  // Each Gaussian's part of the gradient of a picture's period, which XLA sums.

  template <class Visit>
  void for_each(Visit visit) {
    for (Floats* array : {&means, &absolute_means, &radii, &periods}) visit(*array);
  }
};

// Plain sums, which Python normalises.
struct Picture {
  Batched<float> image, alpha, depth, extras[Extras::kSize];
  Batched<bool> covered;  // Whether any splat was added to the pixel. Version 3 has only `alpha`.
  Batched<float> mean_depth;  // The pivot of the variance's derivatives.

  template <int kCount>
  SPLAT_INLINE const Batched<float>& of(Colors<kCount>) const {
    return image;
  }
  SPLAT_INLINE const Batched<float>& of(CenterDepth) const { return depth; }
  template <int kCount>
  SPLAT_INLINE const Batched<float>& of(SlopedDepthWith<kCount>) const {
    return depth;
  }
  template <class Extra>
  SPLAT_INLINE const Batched<float>& of(Extra) const {
    return extras[Extras::index_of<Extra>()];
  }

  bool is_empty() const {
    bool has_any = image || alpha || depth || covered || mean_depth;
    for (const Batched<float>& extra : extras) has_any |= static_cast<bool>(extra);
    return !has_any;
  }
};

struct Stats {
  Batched<int32_t> visible, invalid, wanted_capacity;
};

// An entry before sorting: depth above index, so that no two of a list are equal.
using SortKey = uint64_t;

SPLAT_INLINE SortKey sort_key(uint32_t depth, uint32_t index) {
  return SortKey{depth} << 32 | index;
}
SPLAT_INLINE uint32_t depth_of(SortKey key) { return key >> 32; }

// The size of a SortKey, so that a list can be sorted in the memory that will hold it.
struct alignas(8) Entry {
  uint32_t index;  // Of a Gaussian.
  uint32_t mask;   // The blocks of the cell that it reaches.
};

// 32×32 pixels, and the list of the cell that they lie in.
struct alignas(16) Patch {
  uint16_t left, top;
  uint32_t begin, end;
  uint16_t level;
  uint16_t splat_size;  // How many patches the view's splats reach on average, in steps.

  static constexpr int kSizeSteps = 16;
};

// All that blending reads, and so the residuals of the backward pass.
struct Binned {
  Batched<Record> records;  // Like the next two, written only for visible Gaussians.
  Batched<Quad> extras, traces;
  Batched<Entry> entries;  // Cell after cell, each by rising depth, ties by index.
  Batched<Patch> patches;  // Roughly longest list first, so that no long one starts last.
};

// The moments of each run of rows lie together. Runs may have gaps between them, so that each can
// lie in the memory of its own rows' gradient.
struct MomentRows {
  static constexpr uint32_t kRun = 32;

  Batched<char> memory;
  uint32_t row_bytes;  // A run takes up this much for each of its rows.

  SPLAT_INLINE static Moments& in(char* view, uint32_t row_bytes, uint32_t row) {
    return reinterpret_cast<Moments*>(view + uint64_t{row & -kRun} * row_bytes)[row % kRun];
  }
  SPLAT_INLINE Moments& at(uint32_t view, uint32_t row) const {
    return in(memory[view], row_bytes, row);
  }
};

// What blending's backward pass adds to.
struct Sums {
  MomentRows moments;
  Batched<Quad> extras;
  // For wide colours: batched like their gradient, with the channels padded to whole quads.
  Batched<Quad> colors;
  // A probe's two absolute sums, and that for a period. They take the slope's place in `moments` if
  // the pass has neither slope nor period.
  Batched<Quad> absolutes;
  Batched<TraceMoments> traces;
};

// Sums over one view's boxes, from which its level is chosen.
struct Counts {
  unsigned long long entries[kLevels];
  uint32_t visible, invalid;
};

// Entries of one cell that are sorted as a unit.
struct alignas(16) Segment {
  Patch cell;  // The cell's first patch, with the segment's `begin` and `end`.
  uint32_t view;
  uint32_t is_split;  // Its keys have moved to `Binned::entries`.
};

struct QueueSizes {
  uint32_t short_lists, long_lists, segments;
};

struct SortScratch {
  Batched<Box> boxes;
  Batched<uint32_t> depth_keys;
  Batched<SortKey> keys;
  Batched<uint32_t> starts;  // Of each cell's list.
  Segment*
      lists;  // One for each patch. The long ones fill it from the front, the short from the back.
  Segment* segments;

  // These three lie together, and are cleared first.
  QueueSizes* queue_sizes;
  Batched<Counts> view_counts;
  Batched<uint32_t> counters;
  size_t cleared_bytes;
};

}  // namespace jax_splat
