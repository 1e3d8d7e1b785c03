// How an operation lists its buffers. The same list gives Python their names and shapes, and gives
// a handler its arrays.
#pragma once

#include <initializer_list>

#include "binding/call.h"
#include "stages/arrays.h"

namespace jax_splat {

// A buffer is an input unless it is an output or the residuals. The backward call has the saved
// buffers, and the gradient or cotangent of each float buffer under its name with "d_" in front.
// It has a saved float output only together with its cotangent. The tangent call has the saved
// inputs and all residuals, and tangents under the same names as gradients.
enum Role : uint32_t {
  kInput = 0,
  kOutput = 1,
  kResiduals = 2,  // Written only if a derivative will be taken. It may be larger than its shape.
  kSaved = 4,
  kConstant = 8,   // The kernels give it no gradient.
  kUnread = 16,    // It exists only to get a gradient.
  kOptional = 32,  // A result that is left out if nothing reads it.
};

class Table {
 public:
  using Shape = std::initializer_list<int64_t>;  // For one view.

  struct Row {
    const char* name;
    Shape shape;
    const char* type;  // NumPy's name. Null for any precision of float; an output has float32.
    uint32_t roles;
  };

  // `find` gives a row's array, with its stride in bytes.
  Table(const Job& job, std::function<Floats(const Row&)> find)
      : job(job), find_(std::move(find)) {}

  void add(const char* name, Floats& array, Shape shape, uint32_t roles) const {
    array = find_({name, shape, nullptr, roles});
  }

  template <class T>
  void add(const char* name, Batched<T>& array, Shape shape, uint32_t roles) const {
    const Floats found = find_({name, shape, type_name(T{}), roles});
    array = {reinterpret_cast<T*>(found.data), found.stride / int64_t{sizeof(T)}, found.axes};
  }

  const Job& job;

 private:
  static const char* type_name(float) { return "float32"; }
  static const char* type_name(int32_t) { return "int32"; }
  static const char* type_name(uint32_t) { return "uint32"; }
  static const char* type_name(bool) { return "bool"; }

  std::function<Floats(const Row&)> find_;
};

// A call's job, and its buffers as arrays over the job's batch.
//
// Every buffer has the same number of leading batch axes, each full or of size 1. An operand is
// shared along an axis of size 1, and a result is summed along it.
class BatchedCall {
 public:
  BatchedCall(Call& call, int32_t footprint);

  Job job{};

 protected:
  Table table(std::string_view prefix);

 private:
  void find_batch();
  Floats find(const Table::Row& row, std::string_view prefix);

  Call& call_;
  int64_t dimension_of_axis_[kMaxBatchRank];
};

// `Arrays` is one of the operations in tables.h. What the call lacks is absent.
template <class Arrays>
struct Bound : BatchedCall {
  Arrays values{}, gradients{};

  explicit Bound(Call& call)
      : BatchedCall(call, Footprints::index_of<typename Arrays::Footprint>()) {
    values.list(table(""));
    gradients.list(table("d_"));
    call.check_all_found();
    job.corners = values.window;
    job.periods = values.period;
    job.rays = values.rays, job.d_rays = gradients.rays;
  }
};

template <class Arrays>
Job describe_table(Call& call, const std::function<void(const Table::Row&)>& give) {
  const Job job = Bound<Arrays>(call).job;
  Arrays{}.list({job, [&](const Table::Row& row) { return give(row), Floats{}; }});
  return job;
}

}  // namespace jax_splat
