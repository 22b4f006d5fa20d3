#include "engine/runtime/device_check.h"

#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "engine/runtime/checker.h"

namespace convd {
namespace {

constexpr int64_t kCheckMemoryBytes = 256 << 20;

// A 3x3 layer with a bias, which every algorithm takes unless it is quantized.
Problem SmallLayer(DataType type, Layout layout) {
  Problem problem{.in_channels = 8,
                  .out_channels = 40,
                  .input = {1, 24, 24},
                  .output = {1, 24, 24},
                  .filter = {1, 3, 3},
                  .pad = {0, 1, 1},
                  .layout = layout,
                  .type = type,
                  .weight_type = type,
                  .bias_type = type};
  if (IsQuantized(type)) {
    problem.bias_type = DataType::kInt32;
    problem.scale_count = problem.out_channels;
    problem.quantization = {.input_zero_point = 3};
  }
  return problem;
}

std::vector<Plan> BestOfEachAlgorithm(Ranking ranking) {
  std::set<std::string> seen;
  std::erase_if(ranking.plans, [&](const Plan& plan) {
    return !seen.insert(plan.algorithm).second;
  });
  return std::move(ranking.plans);
}

}  // namespace

absl::Status CheckSomePlan(const Planner& planner, Checker& checker) {
  const Problem problem = SmallLayer(DataType::kFloat32, Layout::kNchw);
  ASSIGN_OR_RETURN(Ranking ranking, planner.Rank(problem, ""));
  absl::Status first_failure;
  for (const Plan& plan : BestOfEachAlgorithm(std::move(ranking))) {
    const absl::Status status = checker.Check(problem, plan, false);
    if (!absl::IsAborted(status)) return status;
    first_failure.Update(status);
  }
  return absl::FailedPreconditionError(
      absl::StrCat("no algorithm works on ", planner.device().name, " (driver ",
                   planner.device().driver, "): ", first_failure.message(),
                   ". `convd devices --check` says more"));
}

void CheckEveryAlgorithm(Device& device, const CheckListener& listener) {
  KernelCache kernels(device, {});
  Executor executor(device, {.active_bytes = kCheckMemoryBytes});
  Checker checker(device.info(), kernels, executor, {});
  const Planner planner(AllAlgorithms(), device.info());
  for (const auto& [type, layout] :
       {std::pair{DataType::kFloat32, Layout::kNchw},
        std::pair{DataType::kFloat16, Layout::kNhwc},
        std::pair{DataType::kInt8, Layout::kNhwc}}) {
    const Problem problem = SmallLayer(type, layout);
    absl::StatusOr<Ranking> ranking = planner.Rank(problem, "");
    if (!ranking.ok()) {
      listener.starts(std::string(Name(type)));
      listener.ends(ranking.status());
      continue;
    }
    const std::vector<Plan> plans = BestOfEachAlgorithm(*std::move(ranking));
    for (const Plan& plan : plans) StartCompiling(plan, kernels);
    for (const Plan& plan : plans) {
      listener.starts(absl::StrCat(Name(type), " ", plan.algorithm, " (",
                                   plan.variant, ")"));
      listener.ends(checker.Check(problem, plan, false));
    }
  }
  std::set<std::string_view> checked;  // Several entries may share a name.
  for (const Algorithm& algorithm : AllAlgorithms()) {
    if (algorithm.example == nullptr ||
        !checked.insert(algorithm.name).second) {
      continue;
    }
    listener.starts(std::string(algorithm.name));
    const Workload example = algorithm.example();
    const auto ranking = planner.Rank(example, std::string(algorithm.name));
    listener.ends(ranking.ok()
                      ? checker.Check(example, ranking->plans[0], false)
                      : ranking.status());
  }
}

}  // namespace convd
