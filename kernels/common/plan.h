// The pre-pass: the size and place of every buffer, from shapes alone.
//
// Python calls it while tracing and lowering. Handlers call it again to cut up the memory that XLA
// gives them, so the two cannot disagree.
#pragma once

#include "common/arrays.h"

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
inline int64_t choose_capacity(int64_t count, ImageSize size, int64_t request) {
  const int64_t patches = cells_of(size, 0).count();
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
    return {take<T>(count * job.views), count, job.batch.all()};
  }

  int64_t used() const { return used_; }

 private:
  static constexpr int64_t kAlignment = 256;

  char* base_;
  int64_t used_ = 0;
};

// Lays out one view's residuals; the next view's follow `view_bytes` later.
inline Drawing lay_out_drawing(const Job& job, Arena& arena, int64_t view_bytes, Axes axes) {
  const auto take = [&](auto element, int64_t count) {
    using T = decltype(element);
    return Batched<T>{arena.take<T>(count), view_bytes / static_cast<int64_t>(sizeof(T)), axes};
  };
  return {take(Splat{}, job.count), take(Color{}, job.count), take(Entry{}, job.capacity),
          take(Patch{}, cells_of(job.size, 0).count())};
}

inline int64_t drawing_bytes_per_view(const Job& job) {
  Arena arena;
  lay_out_drawing(job, arena, 0, 0);
  return arena.used();
}

inline int64_t max_segments(const Job& job) {
  return job.views * (cells_of(job.size, 0).count() + job.capacity / kMinSegmentLength);
}

inline SortScratch lay_out_sort_scratch(const Job& job, Arena& arena) {
  const int64_t patches = cells_of(job.size, 0).count();
  SortScratch scratch;
  scratch.boxes = arena.take_per_view<Box>(job, job.count);
  scratch.unsorted_entries = arena.take_per_view<Entry>(job, job.capacity);
  scratch.unsorted_keys = arena.take_per_view<uint32_t>(job, job.capacity);
  scratch.sorted_keys = arena.take_per_view<uint32_t>(job, job.capacity);
  scratch.starts = arena.take_per_view<uint32_t>(job, patches + 1);
  scratch.long_lists = arena.take<Segment>(job.views * patches);
  scratch.segments = arena.take<Segment>(max_segments(job));
  const int64_t cleared_from = arena.used();
  scratch.queue_sizes = arena.take<QueueSizes>(1);
  scratch.tallies = arena.take<Tally>(job.views);
  scratch.counters = arena.take_per_view<uint32_t>(
      job, patches * greater<int64_t>(kCounterStride, slice_count(job.count)));
  scratch.cleared_bytes = arena.used() - cleared_from;
  return scratch;
}

inline Batched<Moments> lay_out_moments(const Job& job, Arena& arena) {
  return arena.take_per_view<Moments>(job, job.count);
}

template <class LayOut>
int64_t bytes_of(LayOut lay_out, const Job& job) {
  Arena arena;
  lay_out(job, arena);
  return arena.used();
}

}  // namespace jax_splat
