#include "engine/algorithms/winograd/winograd.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/status_macros.h"
#include "engine/algorithms/gemm/gemm.h"
#include "engine/algorithms/repair/repair.h"
#include "engine/algorithms/tensor_core/tensor_core.h"

namespace convd {
namespace {

constexpr int kGroupSize = 128;

struct Form {
  int64_t yield;  // Outputs along each axis of a tile.
  Tolerance tolerance;

  int64_t points() const { return (yield + 2) * (yield + 2); }
};

// Each output of F(2x2) is made of its own window alone. Those of F(4x4) are
// not, and err by more than the first bound's second term allows for inner
// cells.
constexpr auto kForms = std::to_array<Form>({
    {2, {.least_gain = 0.1, .share = 4.0 / 16, .inner_credit = 2}},
    {4,
     {.least_gain = 0.3,
      .share = 16.0 / 36,
      .input_error = 4e-6,
      .output_error = 4e-6}},
});

absl::Status CheckSupport(const Problem& problem) {
  if (problem.scales_floats())
    return absl::FailedPreconditionError("it takes no weight_scales");
  if (IsQuantized(problem.type)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the type is ", Name(problem.type), ", and its sums must be exact"));
  }
  if (problem.filter != Dims{1, 3, 3}) {
    return absl::FailedPreconditionError(
        absl::StrCat("the filter is ", absl::StrJoin(problem.filter, "x"),
                     ", and it takes only 1x3x3"));
  }
  for (const int axis : {kHeight, kWidth}) {
    if (problem.stride[axis] != 1 || problem.dilation[axis] != 1) {
      return absl::FailedPreconditionError(absl::StrCat(
          "an axis has stride ", problem.stride[axis], " and dilation ",
          problem.dilation[axis], ", and it takes only 1 for both"));
    }
  }
  return absl::OkStatus();
}

Dims GridOf(const Problem& problem, const Form& form) {
  return BoxesIn(problem.output, {1, form.yield, form.yield});
}

// The products at all points are a 1x1 convolution over the tiles, with a group
// for each point of each group.
Problem ProductOf(const Problem& problem, const Form& form) {
  const Dims tiles = {1, 1, problem.batch * Volume(GridOf(problem, form))};
  return {.groups = form.points() * problem.groups,
          .in_channels = problem.in_channels,
          .out_channels = problem.out_channels,
          .input = tiles,
          .output = tiles,
          .layout = problem.layout};
}

Candidates ProductPlans(const Problem& problem, const DeviceInfo& device,
                        const Form& form) {
  const Problem product = ProductOf(problem, form);
  ASSIGN_OR_RETURN(std::vector<Plan> plans, GemmCandidates(product, device));
  // The points already make many groups, so a further split seldom pays.
  const double best_us =
      std::ranges::min_element(plans, {}, &Plan::estimated_us)->estimated_us();
  std::erase_if(plans, [&](const Plan& plan) {
    return !plan.universal && plan.estimated_us() > best_us;
  });
  // F(4x4) magnifies errors, and has no room for those of split float32.
  if (form.yield > 2) return plans;
  if (Candidates cores = UnscaledTensorCoreCandidates(product, device);
      cores.ok() && !cores->empty()) {
    plans.push_back(
        std::move(*std::ranges::min_element(*cores, {}, &Plan::estimated_us)));
    plans.back().universal = false;
  }
  return plans;
}

// Makes a preparation of the product's start from the layer's own weights.
void TransformWeights(Program& preparation, const Problem& problem,
                      const Form& form) {
  preparation.buffers[kInputBuffer].role = Role::kScratch;
  Dispatch dispatch = PrepareDispatch(
      {"prepare/raw.h", "winograd/points.h", "winograd/weights.kernel"},
      problem.all_out_channels() * problem.in_channels);
  AddRawWeights(dispatch, problem);
  dispatch.bindings.back().buffer = preparation.Add(
      {.role = Role::kConstant,
       .bytes = problem.weight_elements() * SizeOf(problem.weight_type),
       .slot = Slot::kWeights});
  dispatch.Define("YIELD", form.yield)
      .Divisor("IN_CHANNELS", problem.in_channels)
      .Divisor("FILTERS", problem.out_channels)
      .Write("dst", kInputBuffer);
  dispatch.loop_iterations = 2 * form.points();
  preparation.steps.emplace(preparation.steps.begin(), std::move(dispatch));
}

int64_t SampleGroups(const Problem& problem, const Form& form,
                     int64_t channels) {
  return CeilDiv(Volume(GridOf(problem, form)) * channels, kGroupSize);
}

// What the input's transform and the output's share: see winograd/tile.h.
Dispatch StartTransform(const Problem& problem, const DeviceInfo& device,
                        const Form& form, int64_t channels,
                        const Records& records) {
  const Dims grid = GridOf(problem, form);
  const int64_t groups = SampleGroups(problem, form, channels);
  Dispatch dispatch = StartKernel(problem, kGroupSize, problem.batch * groups);
  dispatch.files = {"winograd/points.h", "winograd/tile.h"};
  AddRecording(dispatch, records);
  dispatch.Define("YIELD", form.yield)
      .Divisor("CHANNELS", channels)
      .Divisor("SAMPLE_GROUPS", groups)
      .Divisor("SAMPLE_TILES", Volume(grid))
      .Int("ALL_TILES", problem.batch * Volume(grid))
      .Divisor("TILES_H", grid[kHeight])
      .Divisor("TILES_W", grid[kWidth]);
  dispatch.loop_iterations = kRecordingLoops + 6 * form.points();
  const int64_t tile_bytes =
      form.points() * 4 + form.yield * form.yield * SizeOf(problem.type);
  dispatch.estimated_us =
      EstimateUs(dispatch,
                 {.instructions = 200 + 20 * static_cast<double>(form.points()),
                  .round_trips = 3,
                  .registers = static_cast<int>(32 + form.points()),
                  .bytes = static_cast<double>(problem.batch * Volume(grid) *
                                               channels * tile_bytes)},
                 device);
  return dispatch;
}

absl::StatusOr<Plan> PlanOf(const Problem& problem, const DeviceInfo& device,
                            const Form& form, Plan product) {
  Plan plan = StartPlan(
      problem, device,
      absl::StrCat("F(", form.yield, "x", form.yield, "), ", product.variant));
  plan.universal = product.universal;
  plan.arithmetic_us = 0;  // Splice adds the product's.
  const int64_t inputs = problem.all_in_channels();
  const int64_t outputs = problem.all_out_channels();
  // Recomputing a 3x3 filter is cheap, so a whole sample counts as one tile.
  Records records = {.tile = problem.output,
                     .of_inputs = SampleGroups(problem, form, inputs),
                     .of_outputs = SampleGroups(problem, form, outputs)};
  AllocateRecords(records, problem, plan);
  const BufferId tiles = plan.AddScratch(product.buffers[kInputBuffer].bytes);
  const BufferId sums = plan.AddScratch(product.buffers[kOutputBuffer].bytes);

  Dispatch input = StartTransform(problem, device, form, inputs, records);
  AddInput(input, problem, false);
  input.Read("gains", PrepareGains(problem, plan)).Write("dst", tiles);
  input.files.emplace_back("winograd/input.kernel");
  plan.steps.emplace_back(std::move(input));

  for (Program& preparation : product.preparations) {
    TransformWeights(preparation, problem, form);
  }
  plan.Splice(product, tiles, sums);

  Dispatch output = StartTransform(problem, device, form, outputs, records);
  AddEpilogue(
      output, problem,
      {FinishWithFilterNorms(StartPreparation(problem, 0), problem, plan)});
  output.Read("src", sums).files.emplace_back("winograd/output.kernel");
  plan.steps.emplace_back(std::move(output));

  ASSIGN_OR_RETURN(const Judgement judgement,
                   AddJudge(plan, problem, device, records, form.tolerance));
  AddRepair(plan, problem, device, judgement.guard);
  return plan;
}

}  // namespace

Candidates WinogradCandidates(const Problem& problem,
                              const DeviceInfo& device) {
  RETURN_IF_ERROR(CheckSupport(problem));
  std::vector<Plan> plans;
  absl::Status failure;
  for (const Form& form : kForms) {
    ASSIGN_OR_RETURN(std::vector<Plan> products,
                     ProductPlans(problem, device, form));
    for (Plan& product : products) {
      absl::StatusOr<Plan> plan =
          PlanOf(problem, device, form, std::move(product));
      failure.Update(plan.status());
      if (plan.ok()) plans.push_back(*std::move(plan));
    }
  }
  if (plans.empty()) return failure;
  return plans;
}

}  // namespace convd
