// Adam. A task owns a run of rows.
#include "training/adam.h"

#include "cpu/device.h"

namespace jax_splat {
namespace {

constexpr int64_t kTaskRows = 2048;

void update(const AdamArguments& a, const AdamStep step, int64_t first, int64_t count,
            const float* __restrict gradient) {
  float* __restrict values = a.values + first;
  if (!a.firsts) {
    for (int64_t i = 0; i < count; ++i) step.apply(gradient[i], values[i]);
    return;
  }
  float* __restrict firsts = a.firsts + first, * __restrict seconds = a.seconds + first;
  for (int64_t i = 0; i < count; ++i) step.apply(gradient[i], values[i], firsts[i], seconds[i]);
}

}  // namespace

void adam(Device& device, const AdamArguments& a) {
  const AdamStep step = *a.step;
  const int64_t columns = ceilf(clamp<float>(step.columns, 0, a.columns));
  const Vec3 eye = a.gradient ? Vec3{} : a.rest.eye();
  parallel_for_rows(device, 1, a.rows, kTaskRows, [&](int64_t, int64_t row, int64_t end) {
    float own[RestGradient::kMaxColumns];
    for (; row < end; ++row) {
      if (!a.is_used[row]) continue;
      const int64_t first = row * a.columns;
      if (!a.gradient) a.rest.write(row, eye, a.columns, own);
      // Whole rows that follow each other make one loop, which is long enough to vectorise.
      while (a.gradient && columns == a.columns && row + 1 < end && a.is_used[row + 1]) ++row;
      update(a, step, first, row * a.columns + columns - first,
             a.gradient ? a.gradient + first : own);
    }
  });
}

}  // namespace jax_splat
