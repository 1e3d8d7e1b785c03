#include "cpu/device.h"

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>

#include "xla/ffi/api/ffi.h"

namespace jax_splat {
namespace {

// A handler often runs on the pool itself, so a helper may not start until the handler has ended.
// The caller therefore takes items too, and waits for items to finish, never for helpers to start.
// A late helper finds nothing left and touches only this shared state.
class Items {
 public:
  Items(int64_t count, void (*run)(const void*, int64_t), const void* work)
      : count_(count), run_(run), work_(work), unfinished_(count) {}

  void drain() {
    int64_t finished = 0;
    for (int64_t item; (item = next_.fetch_add(1)) < count_; ++finished) run_(work_, item);
    const std::lock_guard<std::mutex> lock(mutex_);
    if ((unfinished_ -= finished) == 0) all_finished_.notify_all();
  }

  void wait() {
    std::unique_lock<std::mutex> lock(mutex_);
    all_finished_.wait(lock, [&] { return unfinished_ == 0; });
  }

 private:
  const int64_t count_;
  void (*const run_)(const void*, int64_t);
  const void* const work_;
  std::atomic<int64_t> next_{0};
  std::mutex mutex_;
  std::condition_variable all_finished_;
  int64_t unfinished_;
};

}  // namespace

void run_items(Device& device, int64_t count, void (*run)(const void*, int64_t), const void* work) {
  const int64_t threads = min(count, device.pool->num_threads());
  if (threads <= 1) {
    for (int64_t item = 0; item < count; ++item) run(work, item);
    return;
  }
  const auto items = std::make_shared<Items>(count, run, work);
  for (int64_t helper = 1; helper < threads; ++helper) {
    device.pool->Schedule([items] { items->drain(); });
  }
  items->drain();
  items->wait();
}

void fill(Device& device, void* memory, uint8_t byte, size_t bytes) {
  constexpr int64_t kChunkBytes = 1 << 19;
  parallel_for_rows(device, 1, bytes, kChunkBytes, [&](int64_t, int64_t begin, int64_t end) {
    memset(static_cast<char*>(memory) + begin, byte, end - begin);
  });
}

template <class Work>
void for_each_row(Device& device, const Work& work) {
  constexpr int64_t kChunkRows = 4096;
  parallel_for_rows(device, work.groups(), work.rows(), kChunkRows,
                    [&](uint32_t group, int64_t begin, int64_t end) {
                      for (int64_t row = begin; row < end; ++row) work(group, row);
                    });
}

template void for_each_row(Device&, const PackArguments&);
template void for_each_row(Device&, const UnpackArguments&);
template void for_each_row(Device&, const NarrowColorsArguments&);
template void for_each_row(Device&, const ClearMomentsArguments&);
template void for_each_row(Device&, const ProbeArguments&);
template void for_each_row(Device&, const IntegerSums&);
template void for_each_row(Device&, const FoldArguments&);
template void for_each_row(Device&, const SumViewsArguments&);
template void for_each_row(Device&, const AdditivePackArguments&);
template void for_each_row(Device&, const MarkListedArguments&);
template void for_each_row(Device&, const PackTangentArguments<FromSplatTangents>&);
template void for_each_row(Device&, const PackTangentArguments<FromAdditiveTangents>&);

}  // namespace jax_splat
