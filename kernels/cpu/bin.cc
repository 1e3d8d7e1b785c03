// Binning. A task owns one slice of one view's rows and has its own counter for every cell, so
// there are no atomics in the lists, and each list comes out in the order of the indices.
#include "cpu/device.h"
#include "stages/lists.h"

namespace jax_splat {
namespace {

struct Slice {
  uint32_t view, begin, end;
  uint32_t* counters;
};

template <class Work>
void for_each_slice(Device& device, const BinArguments& a, const Work& work) {
  const int64_t slices = slice_count(a.job.count), patches = a.job.patches();
  parallel_for(device, a.job.views * slices, [&](int64_t item) {
    const uint32_t view = a.job.first_view + item / slices;
    const int64_t slice = item % slices;
    work(Slice{view, static_cast<uint32_t>(a.job.count * slice / slices),
               static_cast<uint32_t>(a.job.count * (slice + 1) / slices),
               a.scratch.counters[view] + slice * patches});
  });
}

void survey(const BinArguments& a, const Slice& slice) {
  Counts counts{};
  uint32_t single_cell_from[kLevels] = {};
  for (uint32_t row = slice.begin; row < slice.end; ++row) {
    const Box box = a.scratch.boxes[slice.view][row];
    counts.visible += box.status() == CullStatus::kVisible;
    counts.invalid += box.status() == CullStatus::kInvalid;
    if (box.is_empty()) continue;
    int level = 0;
    for (uint32_t cells; (cells = cells_of(box, level).count()) > 1; ++level) {
      counts.entries[level] += cells;
    }
    ++single_cell_from[level];
  }
  Counts& total = *a.scratch.view_counts[slice.view];
  __atomic_fetch_add(&total.visible, counts.visible, __ATOMIC_RELAXED);
  __atomic_fetch_add(&total.invalid, counts.invalid, __ATOMIC_RELAXED);
  uint32_t singles = 0;
  for (int level = 0; level < kLevels; ++level) {
    singles += single_cell_from[level];
    __atomic_fetch_add(&total.entries[level], counts.entries[level] + singles, __ATOMIC_RELAXED);
  }
}

// Counts each cell's entries or, once the counters hold positions, writes them.
template <bool kWrite>
void visit_cells(const BinArguments& a, const Slice& slice) {
  const int level = choose_level(*a.scratch.view_counts[slice.view], a.job.capacity);
  const int columns = cells_of(a.job.grid, level).columns;
  for (uint32_t row = slice.begin; row < slice.end; ++row) {
    const Box box = a.scratch.boxes[slice.view][row];
    if (box.is_empty()) continue;
    const CellRange range = cells_of(box, level);
    const SortKey key = kWrite ? sort_key(a.scratch.depth_keys[slice.view][row], row) : 0;
    for (int y = range.top; y < range.top + range.rows; ++y) {
      for (int x = range.left; x < range.left + range.columns; ++x) {
        const uint32_t position = slice.counters[y * columns + x]++;
        if (kWrite) a.scratch.keys[slice.view][position] = key;
      }
    }
  }
}

void order_patches(ImageSize size, int level, const Counts& counts, const uint32_t* starts,
                   Patch* patches) {
  const uint32_t count = cells_of(size, 0).count();
  const auto end_of = [&](uint32_t cell) { return starts[cell + 1]; };
  uint32_t next[kLengthClasses + 1] = {};
  for (uint32_t i = 0; i < count; ++i)
    ++next[length_class(make_patch(size, i, level, counts, starts, end_of)) + 1];
  for (int i = 0; i < kLengthClasses; ++i) next[i + 1] += next[i];
  for (uint32_t i = 0; i < count; ++i) {
    const Patch patch = make_patch(size, i, level, counts, starts, end_of);
    patches[next[length_class(patch)]++] = patch;
  }
}

void lay_out_lists(const BinArguments& a, uint32_t view) {
  const Counts& counts = *a.scratch.view_counts[view];
  const int level = choose_level(counts, a.job.capacity);
  const int64_t slices = slice_count(a.job.count), patches = a.job.patches();
  const uint32_t cells = cells_of(a.job.grid, level).count();
  uint32_t* starts = a.scratch.starts[view];
  uint32_t position = 0;
  for (uint32_t cell = 0; cell < cells; ++cell) {
    starts[cell] = position;
    for (int64_t slice = 0; slice < slices; ++slice) {
      uint32_t& counter = a.scratch.counters[view][slice * patches + cell];
      const uint32_t entries = counter;
      counter = position;
      position += entries;
    }
  }
  starts[cells] = position;
  order_patches(a.job.grid, level, counts, starts, a.binned.patches[view]);
  store_stats(a.stats, view, counts);
}

}  // namespace

void bin(Device& device, const BinArguments& a) {
  for_each_slice(device, a, [&](const Slice& slice) { survey(a, slice); });
  for_each_slice(device, a, [&](const Slice& slice) { visit_cells<false>(a, slice); });
  parallel_for(device, a.job.views, [&](uint32_t i) { lay_out_lists(a, a.job.first_view + i); });
  for_each_slice(device, a, [&](const Slice& slice) { visit_cells<true>(a, slice); });
}

}  // namespace jax_splat
