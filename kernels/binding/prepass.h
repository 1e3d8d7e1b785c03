// What Python asks while it traces and lowers: which buffers a call has, and how large they are.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "binding/targets.h"

namespace jax_splat {

using AttributeMap = std::map<std::string, double, std::less<>>;
using BatchShapes = std::map<std::string, std::vector<int64_t>>;

inline const Target& target_named(const std::string& name) {
  for (const NamedTarget& named : kTargets) {
    if (name == named.name) return *named.target;
  }
  Call::refuse(name, "is no target");
}

// It refers to both arguments.
inline Call planned_call(const AttributeMap& attributes, const BatchShapes& batches) {
  static char unread;
  Call call([&](std::string_view name) -> std::optional<double> {
    const auto found = attributes.find(name);
    return found == attributes.end() ? std::nullopt : std::optional(found->second);
  });
  for (const auto& [name, shape] : batches)
    call.add({name, &unread, Buffer::kUnknown, shape.data(), static_cast<int64_t>(shape.size())});
  return call;
}

// See jax_splat/_ffi/table.py.
inline nanobind::tuple describe(const std::string& target, const AttributeMap& attributes,
                                const BatchShapes& batches) {
  Call call = planned_call(attributes, batches);
  nanobind::list rows;
  const Job job = target_named(target).describe(call, [&](const Table::Row& row) {
    rows.append(nanobind::make_tuple(row.name, std::vector<int64_t>(row.shape),
                                     row.type ? row.type : "float32", row.roles));
  });
  return nanobind::make_tuple(rows, job.capacity);
}

inline int64_t scratch_bytes(const std::string& target, const AttributeMap& attributes,
                             const BatchShapes& batches) {
  Call call = planned_call(attributes, batches);
  const auto bytes_for = target_named(target).scratch_bytes;
  return bytes_for ? bytes_for(call) : 0;
}

inline void export_prepass(nanobind::module_& module) {
  module.def("describe", describe);
  module.def("scratch_bytes", scratch_bytes);
  nanobind::list lenses, depths, footprints;
  for (const char* name : kDrawingNames) footprints.append(name);
  Lenses::for_each([&](auto lens, int) { lenses.append(lens.kName); });
  for (const char* name : kDepthNames) name ? depths.append(name) : depths.append(nanobind::none());
  module.attr("lenses") = lenses;
  module.attr("footprints") = footprints;
  module.attr("depths") = depths;
}

}  // namespace jax_splat
