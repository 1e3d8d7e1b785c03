// The higher harmonics of a warp's 32 rows, staged in shared memory in their stored precision.
//
// A lane needs its own row of up to 180 bytes. Read directly, each load would touch 32 cache lines,
// so the warp copies the rows as the one run of memory that they are.
#pragma once

#include <cuda_pipeline.h>

#include "cuda/warp.h"
#include "math/harmonics.h"
#include "stages/floats.h"

namespace jax_splat {

template <int K>
class RestRows {
 public:
  static constexpr uint32_t kRowNumbers = rest_floats(K);

  struct alignas(16) Storage {
    char bytes[K > 1 ? kWarp * kRowNumbers * sizeof(float) : 1];
  };

  // `rows` is how many of the warp's lanes have a row.
  SPLAT_DEVICE RestRows(Storage& storage, uint32_t rows, Precision precision)
      : bytes_(storage.bytes), rows_(rows), precision_(precision) {}

  // Starts to copy the rows of those lanes that need them and do not have them yet. `source` is
  // the warp's first row.
  SPLAT_DEVICE void request(const char* source, bool is_needed) {
    if constexpr (K > 1) {
      if (source != source_) staged_ = 0;
      source_ = source;
      const uint32_t missing = ballot(is_needed) & ~staged_;
      if (!missing) return;
      staged_ |= missing;
      __syncwarp();
      for_each_piece(source,
                     [&](uint32_t offset, uint32_t first_row, uint32_t last_row, auto piece) {
                       using Piece = decltype(piece);
                       if (!((missing >> first_row | missing >> last_row) & 1)) return;
                       if constexpr (sizeof(Piece) >= 4) {
                         __pipeline_memcpy_async(bytes_ + offset, source + offset, sizeof(Piece));
                       } else {
                         *reinterpret_cast<Piece*>(bytes_ + offset) =
                             *reinterpret_cast<const Piece*>(source + offset);
                       }
                     });
      __pipeline_commit();
    }
  }

  // This lane's row, once it has arrived.
  SPLAT_DEVICE const void* wait() const {
    if constexpr (K > 1) {
      __pipeline_wait_prior(0);
      __syncwarp();
    }
    return own_row();
  }

  // Writes out each lane's coefficients after the first. The staged rows are lost.
  SPLAT_DEVICE void store(char* target, Precision precision, const Vec3 (&coefficients)[K]) {
    precision_ = precision;
    Numbers<kRowNumbers> row;
    memcpy(&row, coefficients + 1, sizeof(row));
    __syncwarp();
    store_at(own_row(), precision_, row);
    __syncwarp();
    for_each_piece(target, [&](uint32_t offset, uint32_t, uint32_t, auto piece) {
      using Piece = decltype(piece);
      *reinterpret_cast<Piece*>(target + offset) = *reinterpret_cast<Piece*>(bytes_ + offset);
    });
  }

 private:
  SPLAT_DEVICE char* own_row() const {
    return bytes_ + lane_id() * kRowNumbers * bytes_per_number(precision_);
  }

  // Calls visit(offset, first row, last row, a value of the piece's size) for this lane's share.
  template <class Visit>
  SPLAT_DEVICE void for_each_piece(const char* run, Visit visit) const {
    const bool is_aligned =
        rows_ == kWarp && reinterpret_cast<uintptr_t>(run) % sizeof(float4) == 0;
    if (precision_ == Precision::kFloat32) {
      is_aligned ? step_through<float, float4>(visit) : step_through<float, float>(visit);
    } else {
      is_aligned ? step_through<uint16_t, float4>(visit) : step_through<uint16_t, uint16_t>(visit);
    }
  }

  template <class Number, class Piece, class Visit>
  SPLAT_DEVICE void step_through(Visit visit) const {
    constexpr uint32_t kNumbers = sizeof(Piece) / sizeof(Number);
    // Unrolled, the compiler would keep every piece's address in a register across the cameras.
    SPLAT_NO_UNROLL
    for (uint32_t first = kNumbers * lane_id(); first < rows_ * kRowNumbers;
         first += kNumbers * kWarp) {
      visit(first * sizeof(Number), first / kRowNumbers, (first + kNumbers - 1) / kRowNumbers,
            Piece{});
    }
  }

  char* const bytes_;
  const uint32_t rows_;
  Precision precision_;
  const char* source_ = nullptr;
  uint32_t staged_ = 0;
};

// The rows that a warp owns, when blocks of `kThreads` take a scene in `chunks`.
template <uint32_t kThreads>
struct WarpRows {
  uint32_t item;  // Which pass over the scene this block belongs to.
  uint32_t first;
  int32_t count;  // Zero or less if the warp has nothing to do.

  SPLAT_DEVICE WarpRows(uint32_t rows, uint32_t chunks)
      : item(blockIdx.x < chunks ? 0 : blockIdx.x / chunks),
        first((blockIdx.x - item * chunks) * kThreads + warp_id() * kWarp),
        count(min<int32_t>(kWarp, rows - first)) {}

  SPLAT_DEVICE bool has_own() const { return lane_id() < count; }
  // A lane with no row gets one that is safe to read.
  SPLAT_DEVICE uint32_t own() const { return has_own() ? first + lane_id() : first; }
};

}  // namespace jax_splat
