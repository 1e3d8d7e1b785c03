// The pre-pass: the size and place of every buffer, from shapes alone.
//
// Python calls it while tracing and lowering. Handlers call it again to cut up the memory that XLA
// gives them, so the two cannot disagree.
#pragma once

#include "common/repeatable.h"

namespace jax_splat {

// Keeps a position in a list within 32 bits, with room to step past the end.
constexpr int64_t kMaxCapacity = INT32_MAX;

// A long list is split into segments of at least this many entries on average.
constexpr int64_t kMinSegmentLength = 1024;

// CUDA gives each cell's counter a memory sector of its own, so that atomics spread over the cache.
constexpr int kCounterStride = 8;

// The CPU counts each slice of the scene into its own table, and so needs no atomics.
inline int64_t slice_count(int64_t count) { return clamp<int64_t>(count / 4096, 1, 64); }

// One cell over the whole image needs at most `count` entries, so that capacity always fits, and
// no input can use more than one entry per Gaussian and patch. A negative request means the
// default.
inline int64_t choose_capacity(const Job& job, int64_t request) {
  const int64_t count = job.count, patches = job.patches();
  if (request < 0) request = 3 * count + 1024 * patches;
  return clamp(request, count, lesser(count * patches, kMaxCapacity));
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

// Lays out one view's drawing; the next view's follows `view_bytes` later.
inline Drawing lay_out_drawing(const Job& job, Arena& arena, int64_t view_bytes, Axes axes) {
  const auto take = [&](auto element, int64_t count) {
    using T = decltype(element);
    return Batched<T>{arena.take<T>(count), view_bytes / static_cast<int64_t>(sizeof(T)), axes};
  };
  return {take(Record{}, job.count), take(Normal{}, job.options.normal ? job.count : 0),
          take(Entry{}, job.capacity), take(Patch{}, job.patches())};
}

// A whole number of every element.
inline int64_t drawing_bytes_per_view(const Job& job) {
  constexpr int64_t kUnit = 16 * sizeof(Record);
  Arena arena;
  lay_out_drawing(job, arena, 0, 0);
  return divide_up(arena.used(), kUnit) * kUnit;
}

inline int64_t max_segments(const Job& job) {
  return job.views * (job.patches() + job.capacity / kMinSegmentLength);
}

// It borrows memory that is still unused. Boxes are dead before `entries` is written, and keys
// before the image is, though only a large image has room for them.
inline SortScratch lay_out_sort_scratch(const Job& job, Arena& arena, Batched<Entry> entries,
                                        Batched<float> image) {
  static_assert(sizeof(Box) == sizeof(Entry));
  const int64_t keys_per_image = int64_t{job.window.width} * job.window.height * job.channels / 2;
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
  scratch.long_lists = arena.take<Segment>(job.views * patches);
  scratch.segments = arena.take<Segment>(max_segments(job));
  const int64_t cleared_from = arena.used();
  scratch.queue_sizes = arena.take<QueueSizes>(1);
  scratch.tallies = arena.take_per_view<Tally>(job, 1);
  scratch.counters = arena.take_per_view<uint32_t>(
      job, patches * greater<int64_t>(kCounterStride, slice_count(job.count)));
  scratch.cleared_bytes = arena.used() - cleared_from;
  return scratch;
}

// With no residuals to keep, the drawings are scratch too.
inline int64_t forward_scratch_bytes(const Job& job, bool keeps_residuals) {
  Arena arena;
  lay_out_sort_scratch(job, arena, {}, {});
  return arena.used() + (keeps_residuals ? 0 : job.views * drawing_bytes_per_view(job));
}

// With no residuals to keep, views are drawn in groups that take turns at the same scratch.
inline uint32_t views_per_group(Job job, int64_t group_bytes) {
  const uint32_t views = job.views;
  job.views = 1;
  return lesser<int64_t>(greater<int64_t>(group_bytes / forward_scratch_bytes(job, false), 1),
                         views);
}

// The gradients that need sums of their own.
struct ExtraSums {
  int64_t color_items;  // The size of the batch of the wide colours' gradient, or 0 if it has none.
  Axes color_axes;
  bool is_probed;
};

// All of it starts at zero. The last two are empty unless the job is deterministic.
struct BackwardScratch {
  Sums sums;
  IntegerSums integer_sums;
  CameraParts camera_parts;
};

inline CameraParts lay_out_camera_parts(const Job& job, Arena& arena) {
  if (!job.is_deterministic) return {};
  const int64_t count = divide_up<int64_t>(job.count, CameraParts::kRows);
  const int64_t stride = int64_t{job.views} * CameraParts::kNumbers;
  return {arena.take<float>(count * stride), count, stride};
}

inline int64_t camera_parts_bytes(const Job& job) {
  Arena arena;
  lay_out_camera_parts(job, arena);
  return arena.used();
}

// A sum has at most one term from each tile in each pass, and wide colours from each view.
inline int64_t most_terms(const Job& job) {
  const int64_t tiles = int64_t{job.patches()} * kBlocksAcross * kBlocksDown;
  return job.is_wide() ? tiles * greater<int64_t>(job.views, job.channels + 1) : tiles;
}

inline BackwardScratch lay_out_backward_scratch(const Job& job, Arena& arena, ExtraSums extra) {
  const int64_t start = arena.used(), quads = job.count * divide_up<int64_t>(job.channels, 4);
  BackwardScratch scratch{};
  Sums& sums = scratch.sums;
  sums.moments = arena.take_per_view<Moments>(job, job.count);
  sums.normals = arena.take_per_view<Normal>(job, job.options.normal ? job.count : 0);
  if (extra.color_items > 0)
    sums.colors = {arena.take<Quad>(quads * extra.color_items), quads, extra.color_axes};
  if (extra.is_probed && (job.options.is_sloped() || job.options.normal))
    sums.absolutes = arena.take_per_view<Quad>(job, job.count);
  if (job.is_deterministic) {
    const int64_t floats = (arena.used() - start) / sizeof(float);
    scratch.integer_sums = {reinterpret_cast<float*>(sums.moments.data),
                            arena.take<unsigned long long>(floats), floats,
                            bits_per_term(most_terms(job))};
  }
  scratch.camera_parts = lay_out_camera_parts(job, arena);
  return scratch;
}

inline int64_t backward_scratch_bytes(const Job& job, ExtraSums extra) {
  Arena arena;
  lay_out_backward_scratch(job, arena, extra);
  return arena.used();
}

}  // namespace jax_splat
