#include "engine/algorithms/depthwise/depthwise.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/algorithms/depthwise/packed.h"
#include "engine/algorithms/depthwise/planar.h"
#include "engine/algorithms/depthwise/rolling.h"
#include "engine/algorithms/parts/patch.h"

namespace convd {
namespace {

// A step holds its weights in registers: the whole filter if it is this small,
// and otherwise one row.
constexpr int64_t kMaxFormTaps = 9;

ChannelRuns RunsOf(const Problem& problem) {
  return {1, problem.all_out_channels()};
}

Patch PatchFor(const Problem& problem, int height, int width) {
  Patch patch{.height = height, .width = width};
  if (!HasTunedForm(problem)) return patch;
  patch.form_width = static_cast<int>(problem.filter[kWidth]);
  patch.form_stride = static_cast<int>(problem.stride[kWidth]);
  if (problem.stride[kHeight] == problem.stride[kWidth] &&
      problem.dilation[kHeight] == 1 &&
      problem.filter[kHeight] * problem.filter[kWidth] <= kMaxFormTaps) {
    patch.form_height = static_cast<int>(problem.filter[kHeight]);
  } else {
    patch.width *= std::exchange(patch.height, 1);
  }
  return patch;
}

LoopCount LoopsOf(const Patch& patch) {
  return {.fixed = 100 + kGuardLoops,
          .per_step = 20 + patch.span_height() *
                               (6 * patch.span_width() + 4 +
                                (patch.form_width + 1) * (patch.sums() + 2))};
}

std::vector<Split> SplitsOf(const Problem& problem, const Patch& patch,
                            const DeviceInfo& device) {
  return SplitChoices(problem.terms() / patch.form_height / patch.form_width,
                      patch.Items(problem, RunsOf(problem)), LoopsOf(patch),
                      device);
}

void AddSteps(Plan& plan, const Problem& problem, const DeviceInfo& device,
              const Patch& patch, Split split, std::optional<Guard> guard) {
  const ChannelRuns runs = RunsOf(problem);
  const PreparedWeights weights =
      PrepareInOrder(problem,
                     {{WeightAxis::kAllOut, runs.quads() * 4},
                      {WeightAxis::kTap, problem.taps()},
                      {WeightAxis::kIn, problem.in_channels}},
                     runs, plan);
  const bool one_to_one = problem.in_channels == 1 && problem.out_channels == 1;
  const bool quads = one_to_one && AlignedQuads(problem, runs.channels);
  const int taps = patch.form_height * patch.form_width;
  Dispatch kernel = StartPatchKernel(problem, patch, runs, split, taps, quads);
  kernel.Define("ONE_TO_ONE", one_to_one ? 1 : 0)
      .Divisor("MULTIPLIER", problem.out_channels);
  const int cells = patch.span_height() * patch.span_width();
  const int step =
      taps * (4 * patch.sums() + 8) + cells * (quads ? 16 : 40) + 20;
  const auto steps = static_cast<double>(split.steps_each());
  const Work work = {
      .instructions = steps * step + 40 * patch.sums() + 60,
      .round_trips = 2 + steps,
      .registers = 8 * patch.sums() + 4 * (taps + patch.span_width()) + 24,
      .bytes = TensorBytes(problem)};
  AddReduction(plan, problem, device,
               {std::move(kernel),
                {"lib/patch.h", "depthwise/depthwise.kernel"},
                split,
                LoopsOf(patch),
                work},
               {weights, guard});
}

}  // namespace

Candidates DepthwiseCandidates(const Problem& problem,
                               const DeviceInfo& device) {
  if (problem.in_channels > kMaxDepthwiseInputs) {
    return absl::FailedPreconditionError(absl::StrCat(
        "a group has ", problem.in_channels,
        " input channels, and it takes at most ", kMaxDepthwiseInputs));
  }
  std::vector<Plan> plans;
  for (const Patch& patch : {PatchFor(problem, 1, 2), PatchFor(problem, 2, 2),
                             PatchFor(problem, 2, 4)}) {
    // With the whole filter in registers too, the largest patch spills.
    if (patch.form_height > 1 && patch.sums() > 4) continue;
    bool first = true;
    for (const Split split : SplitsOf(problem, patch, device)) {
      Plan& plan = plans.emplace_back(
          StartPlan(problem, device,
                    absl::StrCat(patch.Name(), ", split ", split.splits)));
      plan.universal = std::exchange(first, false);
      AddSteps(plan, problem, device, patch, split, std::nullopt);
    }
  }
  AddPackedPlans(problem, device, plans);
  AddPlanarPlans(problem, device, plans);
  AddRollingPlans(problem, device, plans);
  return plans;
}

void AddDepthwiseRepair(Plan& plan, const Problem& problem,
                        const DeviceInfo& device, const Guard& guard) {
  // Under a cap on loops, a narrower patch may need no scratch for a split.
  Patch patch{.width = 8};
  while (patch.width > 2 && SplitsOf(problem, patch, device)[0].splits > 1) {
    patch.width /= 2;
  }
  AddSteps(plan, problem, device, patch, SplitsOf(problem, patch, device)[0],
           guard);
}

}  // namespace convd
