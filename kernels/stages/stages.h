// The stages that cpu/ and cuda/ each implement. None allocates, waits for the device or reads
// back.
#pragma once

#include "stages/additive.h"
#include "stages/blending_tangent.h"
#include "stages/packing.h"
#include "stages/probing.h"
#include "stages/projecting.h"
#include "stages/sum_writer.h"
#include "stages/weights.h"

namespace jax_splat {

// A thread pool or a stream.
struct Device;

struct BinArguments {
  Job job;
  Binned binned;
  SortScratch scratch;
  Stats stats;
};

void fill(Device& device, void* memory, uint8_t byte, size_t bytes);

// For ToRecords and ToSplatArrays.
template <class Sink>
void project(Device& device, const ProjectArguments<Sink>& arguments);

// For FromMoments and FromSplatArrays.
template <class Source>
void project_backward(Device& device, const ProjectBackwardArguments<Source>& arguments);

void project_tangent(Device& device, const ProjectTangentArguments& arguments);

// For the kinds of work in packing.h, tangents.h, probing.h, deterministic.h and additive.h: calls
// them for each group and row.
template <class Work>
void for_each_row(Device& device, const Work& work);

// From boxes to stats and lists of unsorted keys.
void bin(Device& device, const BinArguments& arguments);

// After this, `binned.entries` and `binned.patches` are complete.
void sort(Device& device, const BinArguments& arguments);

// One pass, and its derivatives.
void blend(Device& device, const BlendArguments& arguments);

void blend_backward(Device& device, const BlendBackwardArguments& arguments);

void blend_tangent(Device& device, const BlendTangentArguments& arguments);

void sum_contributions(Device& device, const ContributionArguments& arguments);

// One walk's share of the picks.
void pick(Device& device, const PickArguments& arguments);

// The derivative of all passes of the additive footprint.
void sum_additive_backward(Device& device, const AdditiveBackwardArguments& arguments);

}  // namespace jax_splat
