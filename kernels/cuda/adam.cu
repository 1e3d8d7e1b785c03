// Adam. A warp owns 32 rows, and leaves at once if none is in use. Its lanes take them as the one
// run of memory that they are, four numbers at a time. For the higher harmonics, each lane first
// writes the gradient of one row to shared memory.
#include "cuda/device.h"
#include "cuda/warp.h"
#include "training/adam.h"

namespace jax_splat {
namespace {

constexpr int kThreads = 128;

// Only the array's last quad can be short.
SPLAT_DEVICE Quad load(const float* from, int present) {
  if (present >= 4) return *reinterpret_cast<const Quad*>(from);
  return {from[0], present > 1 ? from[1] : 0, present > 2 ? from[2] : 0, 0};
}

SPLAT_DEVICE void store(float* to, int present, Quad quad) {
  if (present >= 4) {
    *reinterpret_cast<Quad*>(to) = quad;
    return;
  }
  SPLAT_UNROLL
  for (int i = 0; i < 3; ++i) {
    if (i < present) to[i] = quad.at[i];
  }
}

// A bit for each of the four numbers from `at` that is to be updated.
SPLAT_DEVICE uint32_t wanted_at(uint32_t at, uint32_t columns, uint32_t used, AdamStep step) {
  uint32_t row = at / columns, column = at % columns, wanted = 0;
  SPLAT_UNROLL
  for (int i = 0; i < 4; ++i) {
    wanted |= (used >> row & (column < step.columns)) << i;
    if (++column == columns) column = 0, row = min<uint32_t>(row + 1, kWarp - 1);
  }
  return wanted;
}

template <bool kIsRest, bool kHasMoments>
__global__ void __launch_bounds__(kThreads) adam_kernel(const __grid_constant__ AdamArguments a) {
  await_previous_kernel();
  const int64_t first_row = int64_t{blockIdx.x} * kThreads + warp_id() * kWarp;
  const int64_t own_row = first_row + lane_id(), start = first_row * a.columns;
  const bool is_used = own_row < a.rows && a.is_used[own_row];
  const uint32_t used = ballot(is_used);
  const AdamStep step = *a.step;
  if (!used || step.columns <= 0) return;

  const float* gradient = a.gradient + start;
  if constexpr (kIsRest) {
    __shared__ Quad staged[kThreads / kWarp][kWarp * RestGradient::kMaxColumns / 4];
    float* rows = staged[threadIdx.x / kWarp][0].at;
    if (is_used) a.rest.write(own_row, a.rest.eye(), a.columns, rows + lane_id() * a.columns);
    __syncwarp();
    gradient = rows;
  }

  const uint32_t count = min<int64_t>(a.rows - first_row, kWarp) * a.columns;
  float *values = a.values + start, *firsts = a.firsts + start, *seconds = a.seconds + start;
  // Several quads are on their way from memory at once, where the rows are long.
  constexpr int kQuads = kIsRest ? 4 : 1;
  for (uint32_t next = 4 * lane_id(); next < count; next += 4 * kWarp * kQuads) {
    uint32_t wanted[kQuads];
    Quad value[kQuads], first[kQuads], second[kQuads], g[kQuads];
    SPLAT_UNROLL
    for (int q = 0; q < kQuads; ++q) {
      const uint32_t at = next + 4 * kWarp * q, present = count - at;
      if (!(wanted[q] = at < count ? wanted_at(at, a.columns, used, step) : 0)) continue;
      value[q] = load(values + at, present);
      if (kHasMoments)
        first[q] = load(firsts + at, present), second[q] = load(seconds + at, present);
      if (!kIsRest) g[q] = load(gradient + at, present);
    }
    SPLAT_UNROLL
    for (int q = 0; q < kQuads; ++q) {
      const uint32_t at = next + 4 * kWarp * q, present = count - at;
      if (!wanted[q]) continue;
      if (kIsRest) g[q] = load(gradient + at, 4);
      SPLAT_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (!(wanted[q] >> i & 1)) continue;
        kHasMoments ? step.apply(g[q].at[i], value[q].at[i], first[q].at[i], second[q].at[i])
                    : step.apply(g[q].at[i], value[q].at[i]);
      }
      store(values + at, present, value[q]);
      if (kHasMoments)
        store(firsts + at, present, first[q]), store(seconds + at, present, second[q]);
    }
  }
}

}  // namespace

void adam(Device& device, const AdamArguments& a) {
  const auto kernel = a.gradient ? (a.firsts ? adam_kernel<false, true> : adam_kernel<false, false>)
                                 : (a.firsts ? adam_kernel<true, true> : adam_kernel<true, false>);
  launch(device, kernel, divide_up<int64_t>(a.rows, kThreads), kThreads, a);
}

}  // namespace jax_splat
