#include "engine/tuning/trial.h"

#include <algorithm>

#include "engine/algorithms/parts/weights.h"

namespace convd {
namespace {

constexpr int64_t kComparedPerItem = 256;

BufferId AddFilled(Plan& plan, int64_t bytes, DataType type, bool poison) {
  const BufferId buffer = plan.AddScratch(bytes);
  Dispatch fill = PrepareDispatch({"tuning/fill.kernel"}, CeilDiv(bytes, 4));
  fill.Int("TYPE", static_cast<int>(type))
      .Int("POISON", poison ? 1 : 0)
      .Write("dst", buffer);
  plan.steps.emplace_back(std::move(fill));
  return buffer;
}

std::vector<BufferId> AddResidual(Plan& plan, const Problem& problem) {
  if (!problem.residual) return {};
  return {AddFilled(plan, problem.residual_bytes(), problem.type, false)};
}

}  // namespace

Plan TimingTrial(const Workload& workload, const Plan& candidate) {
  Plan plan;
  std::vector<BufferId> inputs;
  for (const DataType type : workload.input_types()) {
    inputs.push_back(
        AddFilled(plan, candidate.buffers[InputBuffer(inputs.size())].bytes,
                  type, false));
  }
  const BufferId output =
      plan.AddScratch(candidate.buffers[kOutputBuffer].bytes);
  plan.Splice(candidate, inputs[0], output, {inputs.begin() + 1, inputs.end()});
  return plan;
}

Plan CheckingTrial(const Problem& problem, const Plan& candidate,
                   const Plan& reference) {
  const int64_t output_bytes = candidate.buffers[kOutputBuffer].bytes;
  Plan plan;
  const BufferId input = AddFilled(plan, candidate.buffers[kInputBuffer].bytes,
                                   problem.type, false);
  // A pooled buffer may still hold the right answer from an earlier trial.
  const BufferId actual = AddFilled(plan, output_bytes, problem.type, true);
  const BufferId expected = plan.AddScratch(output_bytes);
  const std::vector<BufferId> residual = AddResidual(plan, problem);
  plan.Splice(candidate, input, actual, residual);
  plan.Splice(reference, input, expected, residual);
  const int64_t items = CeilDiv(problem.output_elements(), kComparedPerItem);
  Dispatch compare = PrepareDispatch({"tuning/compare.kernel"}, items);
  compare.Int("TYPE", static_cast<int>(problem.type))
      .Int("ELEMENTS", problem.output_elements())
      .Divisor("CHANNELS", problem.all_out_channels())
      .Int("FIRST", problem.output_margins.before)
      .Int("MARGINS", problem.output_margins.total())
      .Read("actual", actual)
      .Read("expected", expected)
      .Write("dst", plan.Add({Role::kOutput, items * 8}), 2);
  compare.loop_iterations = kComparedPerItem;
  plan.steps.emplace_back(std::move(compare));
  return plan;
}

bool TrialPassed(const Problem& problem, std::span<const float> output) {
  float difference = 0;
  float size = 0;
  for (size_t i = 0; i < output.size(); i += 2) {
    difference = std::max(difference, output[i]);
    size = std::max(size, output[i + 1]);
  }
  // Each side may be one step from the exact value.
  if (IsQuantized(problem.type)) return difference <= 2;
  const bool coarse = problem.type == DataType::kFloat16 || problem.fast_math;
  return difference <= (coarse ? 1e-2 : 1e-4) * size;
}

}  // namespace convd
