// Work on XLA's thread pool.
#pragma once

#include "stages/stages.h"

namespace xla::ffi {
class ThreadPool;
}

namespace jax_splat {

struct Device {
  xla::ffi::ThreadPool* pool;
};

void run_items(Device& device, int64_t count, void (*run)(const void*, int64_t), const void* work);

// Calls work(item) for each item below `count`, starting them in order, and returns when all ended.
template <class Work>
void parallel_for(Device& device, int64_t count, const Work& work) {
  const auto run = [](const void* erased, int64_t item) {
    (*static_cast<const Work*>(erased))(item);
  };
  run_items(device, count, run, &work);
}

// Calls work(group, begin, end) for each group and each run of up to `chunk` rows.
template <class Work>
void parallel_for_rows(Device& device, int64_t groups, int64_t rows, int64_t chunk,
                       const Work& work) {
  const int64_t chunks = divide_up(rows, chunk);
  parallel_for(device, groups * chunks, [&](int64_t item) {
    const int64_t begin = item % chunks * chunk;
    work(item / chunks, begin, min(begin + chunk, rows));
  });
}

}  // namespace jax_splat
