#include "engine/algorithms/direct/direct.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/algorithms/parts/patch.h"

namespace convd {
namespace {

Patch PatchFor(const Problem& problem, int width, int quads) {
  Patch patch{.width = width, .quads = quads};
  if (HasTunedForm(problem)) {
    patch.form_width = static_cast<int>(problem.filter[kWidth]);
    patch.form_stride = static_cast<int>(problem.stride[kWidth]);
  }
  return patch;
}

LoopCount LoopsOf(const Patch& patch) {
  return {.fixed = 100 + kGuardLoops,
          .per_step = patch.span_width() + 8 +
                      (patch.form_width + 1) * (patch.sums() + 8)};
}

std::vector<Split> SplitsOf(const Problem& problem, const Patch& patch,
                            const DeviceInfo& device) {
  return SplitChoices(
      problem.taps() / patch.form_width * CeilDiv(problem.in_channels, 4),
      patch.Items(problem, {problem.groups, problem.out_channels}),
      LoopsOf(patch), device);
}

void AddSteps(Plan& plan, const Problem& problem, const DeviceInfo& device,
              const Patch& patch, Split split, std::optional<Guard> guard) {
  const PreparedWeights weights = PrepareMatrix(problem, plan);
  const bool quads = AlignedQuads(problem, problem.in_channels);
  Dispatch kernel = StartPatchKernel(problem, patch, weights.runs, split,
                                     4 * patch.form_width, quads);
  kernel.Divisor("IN_QUADS", CeilDiv(problem.in_channels, 4));
  const int step = patch.form_width * (16 * patch.sums() + 40 * patch.quads) +
                   patch.span_width() * (quads ? 20 : 36) + 20;
  const auto steps = static_cast<double>(split.steps_each());
  const Work work = {
      .instructions = steps * step + 60 * patch.sums() + 60,
      .round_trips = 2 + steps,
      .registers = 8 * patch.sums() + 4 * patch.span_width() + 48,
      .bytes = TensorBytes(problem)};
  AddReduction(plan, problem, device,
               {std::move(kernel),
                {"lib/patch.h", "direct/direct.kernel"},
                split,
                LoopsOf(patch),
                work},
               {weights, guard});
}

}  // namespace

Candidates DirectCandidates(const Problem& problem, const DeviceInfo& device) {
  std::vector<Plan> plans;
  for (const Patch& patch : {PatchFor(problem, 2, 1), PatchFor(problem, 4, 1),
                             PatchFor(problem, 4, 2)}) {
    // Neighbouring work items would each read another group's channels.
    if (patch.quads > 1 && problem.groups > 1 && problem.out_channels <= 8)
      continue;
    bool first = true;
    for (const Split split : SplitsOf(problem, patch, device)) {
      Plan& plan = plans.emplace_back(
          StartPlan(problem, device,
                    absl::StrCat(patch.Name(), ", split ", split.splits)));
      plan.universal = std::exchange(first, false);
      AddSteps(plan, problem, device, patch, split, std::nullopt);
    }
  }
  return plans;
}

void AddDirectRepair(Plan& plan, const Problem& problem,
                     const DeviceInfo& device, const Guard& guard) {
  const Patch patch{.width = 4, .quads = 2};
  AddSteps(plan, problem, device, patch, SplitsOf(problem, patch, device)[0],
           guard);
}

}  // namespace convd
