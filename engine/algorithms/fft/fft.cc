#include "engine/algorithms/fft/fft.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/algorithms/fft/steps.h"

namespace convd {
namespace {

// Summing in the inverse reads each spectrum once for every filter. A product
// of its own reads it once, but pads the filters to a tile and costs a pass.
constexpr int64_t kFewTerms = 8;
constexpr int64_t kFewFilters = 7;
constexpr int64_t kMaxSummedTerms = 64;

std::vector<absl::StatusOr<Plan>> PlansOf(const Problem& problem,
                                          const DeviceInfo& device,
                                          const Tiling& tiling) {
  const FftSteps steps(problem, device, tiling);
  const int64_t terms = tiling.Terms(problem);
  const bool few_filters = problem.out_channels <= kFewFilters;
  const bool summed = terms <= (few_filters ? kMaxSummedTerms : kFewTerms);
  std::vector<absl::StatusOr<Plan>> plans;
  if (terms == 1) plans.push_back(FftSteps(steps).Fused());
  if (summed && terms * problem.out_channels > 1) {
    plans.push_back(FftSteps(steps).Summed());
  }
  if (summed && (few_filters || terms <= 2)) return plans;
  bool first = true;
  for (Product& product : ProductChoices(steps.product_sizes(), device)) {
    auto& plan =
        plans.emplace_back(FftSteps(steps).Multiplied(std::move(product)));
    if (!std::exchange(first, false) && plan.ok()) plan->universal = false;
  }
  return plans;
}

}  // namespace

Candidates FftCandidates(const Problem& problem, const DeviceInfo& device) {
  if (IsQuantized(problem.type)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the type is ", Name(problem.type), ", and its sums must be exact"));
  }
  if (problem.scales_floats())
    return absl::FailedPreconditionError("it takes no weight_scales");
  std::vector<Plan> plans;
  absl::Status failure =
      absl::FailedPreconditionError("no tile fits the device's local memory");
  for (const Tiling& tiling : TilingsOf(problem, device)) {
    for (absl::StatusOr<Plan>& plan : PlansOf(problem, device, tiling)) {
      if (plan.ok()) {
        plans.push_back(*std::move(plan));
      } else {
        failure = plan.status();
      }
    }
  }
  if (plans.empty()) return failure;
  return plans;
}

}  // namespace convd
