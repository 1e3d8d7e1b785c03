// The pre-pass: the size and place of every buffer, from shapes alone.
//
// Python calls it while tracing and lowering. Handlers call it again to cut up the memory that XLA
// gives them, so the two cannot disagree.
#pragma once

#include "math/harmonics.h"
#include "stages/deterministic.h"
#include "stages/tangents.h"

namespace jax_splat {

// Keeps a position in a list within 32 bits, with room to step past the end.
constexpr int64_t kMaxCapacity = INT32_MAX;

// One cell over the whole image needs at most `count` entries, so that capacity always fits, and
// no input can use more than one entry per Gaussian and patch. A negative request means the
// default.
inline int64_t choose_capacity(const Job& job, int64_t request) {
  const int64_t count = job.count, patches = job.patches();
  if (request < 0) request = 2 * count + 1024 * patches;
  return clamp(request, count, min(count * patches, kMaxCapacity));
}

// Hands out aligned pieces of a buffer. With a null buffer it only measures.
class Arena {
 public:
  explicit Arena(void* base = nullptr) : base_(static_cast<char*>(base)) {}

  template <class T>
  T* take(int64_t count) {
    T* piece = base_ ? reinterpret_cast<T*>(base_ + used_) : nullptr;
    used_ += divide_up<int64_t>(count * sizeof(T), kAlignment) * kAlignment;
    return piece;
  }

  template <class T>
  Batched<T> take_per_view(const Job& job, int64_t count) {
    T* piece = take<T>(count * job.views);
    return {piece ? piece - count * job.first_view : nullptr, count, job.batch.all()};
  }

  int64_t used() const { return used_; }

 private:
  static constexpr int64_t kAlignment = 256;

  char* base_;
  int64_t used_ = 0;
};

// Lays out one view's splats and lists; the next view's follows `view_bytes` later.
inline Binned lay_out_binned(const Job& job, Arena& arena, int64_t view_bytes, Axes axes) {
  const auto take = [&](auto element, int64_t count) {
    using T = decltype(element);
    return Batched<T>{arena.take<T>(count), view_bytes / static_cast<int64_t>(sizeof(T)), axes};
  };
  return {take(Record{}, job.count), take(Quad{}, int64_t{job.count} * job.extra_quads()),
          take(Quad{}, int64_t{job.count} * job.options.trace_quads()), take(Entry{}, job.capacity),
          take(Patch{}, job.patches())};
}

// A whole number of every element.
inline int64_t binned_bytes_per_view(const Job& job) {
  constexpr int64_t kUnit = 16 * sizeof(Record);
  Arena arena;
  lay_out_binned(job, arena, 0, 0);
  return divide_up(arena.used(), kUnit) * kUnit;
}

// It borrows memory that is still unused. Boxes are dead before `entries` is written, and keys
// before the image is, though only a large image has room for them.
inline SortScratch lay_out_sort_scratch(const Job& job, Arena& arena, Batched<Entry> entries,
                                        Batched<float> image) {
  static_assert(sizeof(Box) == sizeof(Entry));
  const int64_t keys_per_image = job.has_image ? job.pixels() * job.channels / 2 : 0;
  const int64_t patches = job.patches();
  SortScratch scratch;
  scratch.boxes = {reinterpret_cast<Box*>(entries.data), entries.stride, entries.axes};
  scratch.depth_keys = arena.take_per_view<uint32_t>(job, job.count);
  // One float may go to aligning them.
  float* lent = image ? image[job.first_view] + image.stride * job.first_view % 2 : nullptr;
  Arena in_image(lent);
  scratch.keys =
      (job.capacity < keys_per_image ? in_image : arena).take_per_view<SortKey>(job, job.capacity);
  scratch.starts = arena.take_per_view<uint32_t>(job, patches + 1);
  scratch.lists = arena.take<Segment>(job.views * patches);
  scratch.segments = arena.take<Segment>(max_segments(job));
  const int64_t cleared_from = arena.used();
  scratch.queue_sizes = arena.take<QueueSizes>(1);
  scratch.view_counts = arena.take_per_view<Counts>(job, 1);
  scratch.counters = arena.take_per_view<uint32_t>(job, patches * counters_per_cell(job.count));
  scratch.cleared_bytes = arena.used() - cleared_from;
  return scratch;
}

// For `views` at a time. With no residuals to keep, the splats and lists are scratch too.
inline int64_t forward_scratch_bytes(Job job, uint32_t views, bool keeps_residuals) {
  job.views = views;
  Arena arena;
  lay_out_sort_scratch(job, arena, {}, {});
  return arena.used() + (keeps_residuals ? 0 : views * binned_bytes_per_view(job));
}

// The most views that can be drawn at a time in `bytes` of scratch, but at least one.
inline uint32_t views_that_fit(const Job& job, int64_t bytes, bool keeps_residuals) {
  uint32_t fitting = 1;
  for (uint32_t most = job.views; fitting < most;) {
    const uint32_t tried = most - (most - fitting) / 2;
    forward_scratch_bytes(job, tried, keeps_residuals) <= bytes ? fitting = tried
                                                                : most = tried - 1;
  }
  return fitting;
}

inline SplatTangents lay_out_splat_tangents(const Job& job, Arena& arena,
                                            const TangentGroup& group) {
  const int64_t count = job.count, slots = count * group.members, quads = slots * job.extra_quads();
  return {{arena.take<Moments>(group.items * slots), slots},
          {arena.take<Quad>(group.items * quads), quads},
          {arena.take<TraceMoments>(group.items * slots * job.options.is_traced()), slots},
          {arena.take<bool>(group.items * count), count}};
}

inline int64_t tangent_scratch_bytes(const Job& job, const TangentGroup& group) {
  Arena arena;
  lay_out_splat_tangents(job, arena, group);
  return arena.used();
}

// The largest part of `all` whose tangents fit in `bytes`, but at least one walk's.
inline TangentGroup group_that_fits(const Job& job, TangentGroup all, int64_t bytes) {
  const auto is_too_large = [&] { return tangent_scratch_bytes(job, all) > bytes; };
  while (all.items > 1 && is_too_large()) all.items = divide_up(all.items, 2u);
  while (all.members > kMostTangents && is_too_large())
    all.members = divide_up<uint32_t>(all.members, 2 * kMostTangents) * kMostTangents;
  return all;
}

// The sizes of the gradients that all rows of a scene add to.
struct SharedGradients {
  int64_t camera_numbers;  // In one camera.
  int64_t motion_numbers;  // In the whole batch.

  static SharedGradients of(const Job& job, const Inputs& d) {
    const Batched<float>& matrices = d.motion.matrices;
    return {CameraParts::numbers_in(d.cameras),
            matrices ? job.batch.count(matrices.axes) * matrices.stride : 0};
  }
};

// Where a deterministic job sums them. Empty for any other.
struct SharedScratch {
  CameraParts camera_parts;
  unsigned long long* motion_integers;
};

inline SharedScratch lay_out_shared_scratch(const Job& job, Arena& arena, SharedGradients sizes) {
  if (!job.is_deterministic) return {};
  const int64_t count =
      sizes.camera_numbers ? divide_up<int64_t>(job.count, CameraParts::kRows) : 0;
  const int64_t stride = job.views * sizes.camera_numbers;
  return {{arena.take<float>(count * stride), count, stride},
          arena.take<unsigned long long>(sizes.motion_numbers)};
}

inline int64_t shared_scratch_bytes(const Job& job, SharedGradients sizes) {
  Arena arena;
  lay_out_shared_scratch(job, arena, sizes);
  return arena.used();
}

// The gradients that need sums of their own.
struct ExtraSums {
  int64_t color_items;  // The size of the batch of the wide colours' gradient, or 0 if it has none.
  Axes color_axes;
  bool is_probed;
  MomentRows lent;  // Memory for the moments, unless they are to be scratch.
  SharedGradients shared;
};

// All of it starts at zero. The middle two are empty unless the job is deterministic.
struct BackwardScratch {
  Sums sums;
  IntegerSums integer_sums;
  SharedScratch shared;
  Batched<float> d_rays;
};

// A sum has at most one term from each tile in each pass, and wide colours from each view.
inline int64_t most_terms(const Job& job) {
  const int64_t tiles = int64_t{job.patches()} * kBlocksAcross * kBlocksDown;
  return job.is_wide() ? tiles * max<int64_t>(job.views, job.channels + 1) : tiles;
}

// Projection's backward pass reads a run of moments before it writes those rows' gradients. So if
// each view has its own gradient, the moments can lie in that of the higher harmonics.
inline MomentRows moments_within(const Job& job, SceneArrays d_scene) {
  bool can_lend = d_scene.rest && !job.is_deterministic;
  d_scene.for_each(
      [&](const Floats& array) { can_lend &= !array || array.axes == job.batch.all(); });
  if (!can_lend) return {};
  const uint32_t row_bytes = d_scene.rest.stride / job.count;
  // In any precision, since the pre-pass is told none.
  const int64_t half_stride = int64_t{job.count} * rest_floats(job.coefficients) * sizeof(Float16);
  const bool is_aligned = (job.views == 1 && !job.is_slice) || half_stride % alignof(Moments) == 0;
  return row_bytes >= sizeof(Moments) && is_aligned ? MomentRows{d_scene.rest, row_bytes}
                                                    : MomentRows{};
}

inline BackwardScratch lay_out_backward_scratch(const Job& job, Arena& arena, ExtraSums extra) {
  const int64_t start = arena.used(), quads = job.count * divide_up<int64_t>(job.channels, 4);
  BackwardScratch scratch{};
  Sums& sums = scratch.sums;
  sums.moments = extra.lent;
  if (!extra.lent.memory)
    sums.moments = {arena.take_per_view<char>(job, job.count * sizeof(Moments)), sizeof(Moments)};
  sums.extras = arena.take_per_view<Quad>(job, int64_t{job.count} * job.extra_quads());
  if (extra.color_items > 0)
    sums.colors = {arena.take<Quad>(quads * extra.color_items), quads, extra.color_axes};
  const Options& options = job.options;
  if (options.wraps ||
      (extra.is_probed && (options.needs_slope() || options.extras || options.has_variance)))
    sums.absolutes = arena.take_per_view<Quad>(job, job.count);
  if (options.is_traced()) sums.traces = arena.take_per_view<TraceMoments>(job, job.count);
  if (job.is_deterministic) {
    const int64_t floats = (arena.used() - start) / sizeof(float);
    scratch.integer_sums = {reinterpret_cast<float*>(sums.moments.memory.data),
                            arena.take<unsigned long long>(floats), floats,
                            bits_per_term(most_terms(job))};
  }
  scratch.shared = lay_out_shared_scratch(job, arena, extra.shared);
  if (job.d_rays) scratch.d_rays = arena.take_per_view<float>(job, 3 * job.pixels());
  return scratch;
}

inline int64_t backward_scratch_bytes(const Job& job, ExtraSums extra) {
  Arena arena;
  lay_out_backward_scratch(job, arena, extra);
  return arena.used();
}

}  // namespace jax_splat
