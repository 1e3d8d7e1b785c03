// The higher harmonics of a warp's 32 rows, staged in shared memory.
//
// A lane needs its own row of up to 180 bytes. Read directly, each load would touch 32 cache lines,
// so the warp copies the rows as the one run of memory that they are.
#pragma once

#include <cuda_pipeline.h>

#include "cuda/warp.h"
#include "math/harmonics.h"

namespace jax_splat {

template <int K>
class RestRows {
 public:
  static constexpr int kRowFloats = rest_floats(K);

  struct alignas(16) Storage {
    float floats[K > 1 ? kWarp * kRowFloats : 1];
  };

  // `rows` is how many of the warp's lanes have a row.
  SPLAT_DEVICE RestRows(Storage& storage, int rows) : floats_(storage.floats), rows_(rows) {}

  // Starts to copy the rows of those lanes that need them and do not have them yet. `source` is
  // the warp's first row.
  SPLAT_DEVICE void request(const float* source, bool is_needed) {
    if constexpr (K > 1) {
      if (source != source_) staged_ = 0;
      source_ = source;
      const uint32_t missing = ballot(is_needed) & ~staged_;
      if (!missing) return;
      staged_ |= missing;
      __syncwarp();
      for_each_piece(source, [&](uint32_t first, auto floats) {
        if ((missing >> first / kRowFloats | missing >> (first + floats - 1) / kRowFloats) & 1) {
          __pipeline_memcpy_async(floats_ + first, source + first, floats * sizeof(float));
        }
      });
      __pipeline_commit();
    }
  }

  // This lane's row, once it has arrived.
  SPLAT_DEVICE const float* wait() const {
    if constexpr (K > 1) {
      __pipeline_wait_prior(0);
      __syncwarp();
    }
    return own_row();
  }

  // Writes each lane's `row` out. The staged rows are lost.
  SPLAT_DEVICE void store(float* target, const Vec3* row) {
    __syncwarp();
    SPLAT_UNROLL
    for (int k = 0; k < K - 1; ++k) reinterpret_cast<Vec3*>(own_row())[k] = row[k];
    __syncwarp();
    for_each_piece(target, [&](uint32_t first, auto floats) {
      using Piece = std::conditional_t<floats == 4, float4, float>;
      *reinterpret_cast<Piece*>(target + first) = *reinterpret_cast<Piece*>(floats_ + first);
    });
  }

 private:
  SPLAT_DEVICE float* own_row() const { return floats_ + lane_id() * kRowFloats; }

  template <int kFloats>
  struct Width {
    SPLAT_INLINE constexpr operator int() const { return kFloats; }
  };

  // Calls visit(first float, number of floats) for this lane's share of the run.
  template <class Visit>
  SPLAT_DEVICE void for_each_piece(const float* run, Visit visit) const {
    if (rows_ == kWarp && reinterpret_cast<uintptr_t>(run) % sizeof(float4) == 0) {
      // Unrolled, the compiler would keep every piece's address in a register across the cameras.
      SPLAT_NO_UNROLL
      for (int first = 4 * lane_id(); first < kWarp * kRowFloats; first += 4 * kWarp) {
        visit(first, Width<4>{});
      }
    } else {
      SPLAT_NO_UNROLL
      for (int first = lane_id(); first < rows_ * kRowFloats; first += kWarp) {
        visit(first, Width<1>{});
      }
    }
  }

  float* const floats_;
  const int rows_;
  const float* source_ = nullptr;
  uint32_t staged_ = 0;
};

}  // namespace jax_splat
