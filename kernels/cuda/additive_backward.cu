// The additive sum's derivative, gathered for each Gaussian, so it needs no lists and no atomics.
//
// A block owns up to 128 Gaussians. A lane prepares one and later writes its gradient. In between,
// a warp takes a Gaussian at a time and its lanes run along the rows of the box, so that they read
// the cotangent coalesced and none waits for a larger neighbour. A large box takes the whole block.
#include "cuda/device.h"
#include "cuda/warp.h"
#include "stages/additive.h"

namespace jax_splat {
namespace {

constexpr int kWarps = 4, kThreads = kWarps * kWarp;
// Blocks that a multiprocessor should hold: 80 registers a lane, or 168 with many channels. With
// fewer registers, the compiler does not overlap the loads of two pixels.
constexpr int kFewChannelsBlocks = 6, kManyChannelsBlocks = 3;

// From this many pixels, the barriers of sharing a box among the warps cost little beside it.
constexpr int kLargeBox = 2048;

// Large Gaussians tend to be neighbours, so a block takes runs of this many from all over the
// scene.
constexpr uint32_t kRunLength = 8;

template <int kColors>
struct Shared {
  static constexpr int kNumbers = AdditiveSums<kColors, float>::kNumbers;

  BoxedSplat<kColors> splats[kThreads];
  float sums[kThreads][kNumbers | 1];  // An odd stride has no bank conflicts.
  float parts[kWarps][kNumbers];
};

// This lane's share of a splat's sums, as the lane at `place` among `kLaneCount`. Whole warps
// must call it.
template <int kLaneCount, int kColors>
SPLAT_DEVICE AdditiveSums<kColors, float> sum_share(const BoxedSplat<kColors>& splat, int place,
                                                    const float* d_image, int image_width,
                                                    Channels channels) {
  constexpr int kPixelsInFlight = kColors <= 4 ? 2 : 1;
  // Exact: the quotients are small, and never nearer to a whole number than 0.5/columns.
  const float columns = splat.columns, rows = splat.rows, per_column = reciprocal(columns);
  const int first_row = (place + 0.5f) * per_column, row_step = (kLaneCount + 0.5f) * per_column;
  const int gap = image_width - splat.columns, pixel_step = kLaneCount + row_step * gap;
  const float column_step = kLaneCount - row_step * splat.columns;
  float column = place - first_row * splat.columns, row = first_row;
  uint32_t pixel = splat.first_pixel + place + first_row * gap;

  AdditiveSums<kColors, float> sums{};
  SPLAT_NO_UNROLL
  for (int left = splat.columns * splat.rows; left > 0; left -= kPixelsInFlight * kLaneCount) {
    Offset<float> offsets[kPixelsInFlight];
    float weights[kPixelsInFlight], d_pixels[kPixelsInFlight][kColors] = {};
    SPLAT_UNROLL
    for (int i = 0; i < kPixelsInFlight; ++i) {
      const auto at = sample(splat.shape, column, row);
      offsets[i] = at;
      if ((row < rows) & (at.log2_alpha >= kLog2MinWeight))
        load_channels<kColors>(d_image, pixel, channels, d_pixels[i]);
      weights[i] = exp2f(at.log2_alpha);
      column += column_step, row += row_step, pixel += pixel_step;
      if (column >= columns) column -= columns, row += 1, pixel += gap;
    }
    __syncwarp();  // Or the compiler waits for one pixel before it asks for the next.
    SPLAT_UNROLL
    for (int i = 0; i < kPixelsInFlight; ++i)
      sums.add(weights[i], offsets[i], splat.colors, d_pixels[i]);
  }
  return sums;
}

// Writes the warp's total of each number to `totals`. In each round a lane hands half of its
// numbers to its partner, which takes far fewer shuffles than one sum after another.
template <int kCount>
SPLAT_DEVICE void store_warp_sums(const float (&numbers)[kCount], float* totals) {
  constexpr int kPadded = kCount <= 8 ? 8 : kCount <= 16 ? 16 : 32, kLanesEach = kWarp / kPadded;
  static_assert(kCount <= kWarp);
  float own[kPadded];
  SPLAT_UNROLL
  for (int i = 0; i < kPadded; ++i) own[i] = i < kCount ? numbers[i] : 0;
  SPLAT_UNROLL
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    const int half = distance / kLanesEach;
    const bool is_upper = lane_id() & distance;
    if (half == 0) own[0] += __shfl_xor_sync(kAllLanes, own[0], distance);
    SPLAT_UNROLL
    for (int i = 0; i < kPadded / 2; ++i) {
      if (i >= half) break;
      const float low = own[i], high = own[i + half];
      own[i] =
          (is_upper ? high : low) + __shfl_xor_sync(kAllLanes, is_upper ? low : high, distance);
    }
  }
  const int number = lane_id() / kLanesEach;
  if (lane_id() % kLanesEach == 0 && number < kCount) totals[number] = own[0];
}

// Each lane brings a splat and gets its sums, unless it is empty. Only the first `count` lanes may
// bring one that is not.
template <int kColors>
SPLAT_DEVICE AdditiveSums<kColors, float> gather(Shared<kColors>& shared,
                                                 const BoxedSplat<kColors>& own, int count,
                                                 const float* d_image, int image_width,
                                                 Channels channels) {
  const auto is_large = [](const BoxedSplat<kColors>& s) {
    return s.columns * s.rows >= kLargeBox;
  };
  const int warp = warp_id();
  // Or its base and its view are added up again for each pixel.
  d_image = reinterpret_cast<const float*>(in_register(reinterpret_cast<uintptr_t>(d_image)));
  shared.splats[threadIdx.x] = own;
  const bool has_large = __syncthreads_or(is_large(own));

  for (int slot = warp; slot < count; slot += kWarps) {
    const BoxedSplat<kColors> splat = shared.splats[slot];
    if (splat.rows == 0 || is_large(splat)) continue;
    const auto share = sum_share<kWarp>(splat, lane_id(), d_image, image_width, channels);
    store_warp_sums(share.at, shared.sums[slot]);
  }

  for (int slot = 0; has_large && slot < count; ++slot) {
    const BoxedSplat<kColors> splat = shared.splats[slot];
    if (!is_large(splat)) continue;
    const auto share = sum_share<kThreads>(splat, threadIdx.x, d_image, image_width, channels);
    store_warp_sums(share.at, shared.parts[warp]);
    __syncthreads();
    if (threadIdx.x < shared.kNumbers) {
      float total = 0;
      SPLAT_UNROLL
      for (int i = 0; i < kWarps; ++i) total += shared.parts[i][threadIdx.x];
      shared.sums[slot][threadIdx.x] = total;
    }
    __syncthreads();
  }
  __syncthreads();

  AdditiveSums<kColors, float> sums{};
  SPLAT_UNROLL
  for (int i = 0; i < sums.kNumbers; ++i) {
    if (own.rows > 0) sums.at[i] = shared.sums[threadIdx.x][i];
  }
  return sums;
}

// `block_rows` is a power of two.
template <int kColors>
__global__ void __launch_bounds__(kThreads, kColors <= 4 ? kFewChannelsBlocks : kManyChannelsBlocks)
    additive_backward_kernel(const __grid_constant__ AdditiveBackwardArguments a, uint32_t chunks,
                             uint32_t block_rows) {
  await_previous_kernel();
  __shared__ Shared<kColors> shared;
  const uint32_t run_length = min(block_rows, kRunLength), chunk = blockIdx.x % chunks;
  const uint32_t row =
      threadIdx.x < block_rows
          ? (threadIdx.x / kRunLength * chunks + chunk) * run_length + threadIdx.x % kRunLength
          : UINT32_MAX;
  a.run_row<kColors>(
      blockIdx.x / chunks, row,
      [&](const BoxedSplat<kColors>& splat, const float* d_image, Channels channels) {
        return gather(shared, splat, block_rows, d_image, a.job.window.width, channels);
      });
}

}  // namespace

void sum_additive_backward(Device& device, const AdditiveBackwardArguments& a) {
  // Few Gaussians are likely to be large, so they are spread until they fill the card.
  const int64_t groups = a.job.batch.count(a.kept), wanted_chunks = shares_to_fill(groups);
  uint32_t block_rows = kThreads;
  while (block_rows > 1 && a.job.count / block_rows < wanted_chunks) block_rows /= 2;
  const uint32_t chunks = divide_up(a.job.count, block_rows);
  with_colors(a.job.is_wide(), a.job.channels, [&](auto colors) {
    launch(device, additive_backward_kernel<decltype(colors)::kChannels>, groups * chunks, kThreads,
           a, chunks, block_rows);
  });
}

}  // namespace jax_splat
