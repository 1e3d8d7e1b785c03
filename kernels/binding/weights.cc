// `contributions` and `pick`, which make the lists as a render does and then walk them.
#include "binding/passes.h"
#include "binding/targets.h"

namespace jax_splat {
namespace {

// Calls use(pass) for each group of views.
template <class Use>
void with_lists(Device& device, const Call& call, const Job& job, const Weighed& arrays, Use use) {
  for_each_group_of_lists(
      device, call, job, arrays, {},
      [&](const Job& job, const ToRecords& sink) {
        project<ToRecords>(device, {arrays.inputs, job, sink});
      },
      [&](const Job& job, const Binned& binned) { use(WeightArguments{{job, binned}}); });
}

void contributions_forward(Device& device, Call& call) {
  const Bound<Contributions> bound(call);
  const ContributionArrays& arrays = bound.values.arrays;
  const Batched<uint32_t>& integers = bound.values.integers;
  const Batch& batch = bound.job.batch;
  clear(device, batch, arrays.total), clear(device, batch, arrays.largest);
  clear(device, batch, arrays.pixels), clear(device, batch, integers);
  with_lists(device, call, bound.job, bound.values, [&](const WeightArguments& pass) {
    const Job& job = pass.job;
    const IntegerSums sums{arrays.total[job.first_view],
                           reinterpret_cast<unsigned long long*>(integers[job.first_view]),
                           job.views * arrays.total.stride, bits_per_term(most_terms(job))};
    accumulate(device, job, sums, [&](Accumulation accumulation) {
      sum_contributions(device, {pass, arrays, {accumulation, sums}});
    });
  });
}

void pick_forward(Device& device, Call& call) {
  const Bound<Pick> bound(call);
  with_lists(device, call, bound.job, bound.values, [&](const WeightArguments& pass) {
    for (int32_t first = 0; first < bound.job.picks; first += kPicksPerWalk)
      pick(device, {pass, bound.values.arrays, {first, bound.job.picks}});
  });
}

}  // namespace

const Target kContributionsForward{contributions_forward, draw_scratch_bytes<Contributions>,
                                   describe_table<Contributions>};
const Target kPickForward{pick_forward, draw_scratch_bytes<Pick>, describe_table<Pick>};

}  // namespace jax_splat
