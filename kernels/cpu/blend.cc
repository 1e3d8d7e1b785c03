// Hands patches to threads, at the vector width that the processor supports.
#include <atomic>

#include "cpu/additive.h"
#include "cpu/blend_patch.h"
#include "cpu/device.h"

namespace jax_splat {
namespace {

std::atomic<int> forced_lanes{0};

template <class Run>
void with_lanes(Run run) {
  switch (forced_lanes ? forced_lanes.load() : supported_lanes()[0]) {
#ifdef SPLAT_X86_WIDTHS
    case 16:
      return run(std::integral_constant<int, 16>{});
    case 8:
      return run(std::integral_constant<int, 8>{});
#endif
    default:
      return run(std::integral_constant<int, 4>{});
  }
}

// Views take turns, so that the longest lists of all of them start first.
template <class Arguments>
void for_each_patch(Device& device, const Arguments& a,
                    void (*work)(const Arguments&, uint32_t, const Patch&)) {
  parallel_for(device, int64_t{a.job.views} * a.job.patches(), [&](int64_t item) {
    const uint32_t view = a.job.first_view + item % a.job.views;
    work(a, view, a.binned.patches.at(a.job.batch, view)[item / a.job.views]);
  });
}

}  // namespace

bool* lock_for(uintptr_t key) {
  // A cache line of locks serves 64 neighbouring rows, which mostly one thread draws.
  static bool locks[1 << 20];
  return locks + key % sizeof(locks);
}

const int* supported_lanes() {
  static constexpr int kWidths[] = {16, 8, 4, 0};
#ifdef SPLAT_X86_WIDTHS
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
    return has_avx512 ? kWidths : kWidths + 1;
  }
#endif
  return kWidths + 2;
}

bool use_lanes(int lanes) {
  for (const int* width = supported_lanes(); *width; ++width) {
    if (*width != lanes) continue;
    forced_lanes = lanes;
    return true;
  }
  return false;
}

void blend(Device& device, const BlendArguments& a) {
  with_lanes([&](auto lanes) { for_each_patch(device, a, blend_patch<decltype(lanes)::value>); });
}

void blend_backward(Device& device, const BlendBackwardArguments& a) {
  with_lanes(
      [&](auto lanes) { for_each_patch(device, a, blend_patch_backward<decltype(lanes)::value>); });
}

void blend_tangent(Device& device, const BlendTangentArguments& a) {
  const int64_t walks = a.walks(1);
  with_lanes([&](auto lanes) {
    parallel_for(device, walks * a.job.patches(), [&](int64_t item) {
      blend_patch_tangent<decltype(lanes)::value>(a, item % walks, item / walks);
    });
  });
}

void sum_contributions(Device& device, const ContributionArguments& a) {
  with_lanes([&](auto lanes) { for_each_patch(device, a, sum_patch<decltype(lanes)::value>); });
}

void pick(Device& device, const PickArguments& a) {
  with_lanes([&](auto lanes) { for_each_patch(device, a, pick_patch<decltype(lanes)::value>); });
}

void sum_additive_backward(Device& device, const AdditiveBackwardArguments& a) {
  // Few Gaussians are likely to be large, so they go in shorter runs.
  constexpr int64_t kTasksToFill = 1024, kMaxChunkRows = 256;
  const int64_t groups = a.job.batch.count(a.kept);
  const int64_t chunk = clamp<int64_t>(groups * a.job.count / kTasksToFill, 1, kMaxChunkRows);
  with_lanes([&](auto lanes) {
    parallel_for_rows(device, groups, a.job.count, chunk,
                      [&](uint32_t group, uint32_t begin, uint32_t end) {
                        gather_rows<decltype(lanes)::value>(a, group, begin, end);
                      });
  });
}

}  // namespace jax_splat
