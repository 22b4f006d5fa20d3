#include "engine/planner/planner.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/status_macros.h"
#include "engine/plan/memory.h"
#include "engine/plan/verify.h"
#include "engine/planner/operator_partition.h"

namespace convd {
namespace {

absl::Status CheckTensors(const Workload& workload, int64_t most_bytes,
                          std::string_view verb) {
  const int64_t bytes = LargestBuffer(workload);
  if (bytes <= most_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("a tensor has ", bytes,
                                                   " bytes, and the device ",
                                                   verb, " ", most_bytes));
}

}  // namespace

int64_t MemoryBytes(const Plan& plan) {
  return plan.BytesOf(Role::kPrepared) + LayOutScratch(plan).bytes();
}

Candidates Planner::Verified(const Algorithm& algorithm,
                             const Workload& workload, Ranking& ranking) const {
  // Refused here, so that no algorithm plans for a size that cannot run.
  if (workload.layer() != nullptr)
    RETURN_IF_ERROR(CheckTensors(workload, MaxBindingBytes(device_), "binds"));
  DeviceInfo device = device_;
  if (blocklist_ != nullptr) {
    int& items = device.limits.group_size;
    items = blocklist_->GroupSizeLimit(algorithm.name).value_or(items);
  }
  ASSIGN_OR_RETURN(std::vector<Plan> plans,
                   algorithm.candidates(workload, device));
  std::vector<Plan> verified;
  absl::Status failure = absl::InternalError("it offers no plan");
  for (Plan& plan : plans) {
    SliceGrids(plan, device_);
    absl::Status status = Verify(plan, device);
    if (absl::IsInternal(status)) return status;
    if (const auto reason = blocklist_ != nullptr ? blocklist_->ReasonFor(plan)
                                                  : std::nullopt) {
      ranking.dropped.try_emplace(std::string(algorithm.name), plan.variant,
                                  *reason);
      status = absl::FailedPreconditionError(*reason);
    }
    if (status.ok()) {
      verified.push_back(std::move(plan));
    } else if (!absl::IsResourceExhausted(failure)) {
      failure = status;
    }
  }
  if (verified.empty()) return failure;
  return verified;
}

Candidates Planner::Fitted(const Algorithm& algorithm, const Workload& workload,
                           Ranking& ranking) const {
  RETURN_IF_ERROR(
      CheckTensors(workload, device_.limits.buffer_bytes, "allocates at most"));
  Candidates whole = Verified(algorithm, workload, ranking);
  if (!absl::IsResourceExhausted(whole.status())) return whole;
  const auto plan_piece = [&](const Workload& piece) -> absl::StatusOr<Plan> {
    ASSIGN_OR_RETURN(std::vector<Plan> plans,
                     Verified(algorithm, piece, ranking));
    return std::move(*std::ranges::min_element(plans, {}, &Plan::estimated_us));
  };
  ASSIGN_OR_RETURN(
      Plan plan,
      workload.layer() != nullptr
          ? PartitionLayer(*workload.layer(), device_, plan_piece)
          : PartitionOperator(workload, whole.status(), device_, plan_piece));
  return std::vector{std::move(plan)};
}

absl::StatusOr<Ranking> Planner::Rank(const Workload& workload,
                                      const std::string& forced) const {
  Ranking ranking;
  std::set<std::string_view> names;
  std::vector<std::tuple<bool, double, size_t>> order;
  std::vector<Plan> plans;
  absl::Status failure;
  for (const Algorithm& algorithm : algorithms_) {
    if (!algorithm.takes(workload)) continue;
    names.insert(algorithm.name);
    const std::string name(algorithm.name);
    if (!forced.empty() && forced != name) {
      ranking.declined.emplace(name,
                               absl::StrCat("the layer asks for ", forced));
      continue;
    }
    if (forced.empty() && algorithm.is_transform &&
        workload.layer()->activation.kind == ActivationKind::kSqrt) {
      ranking.declined.emplace(
          name,
          "its rounding could turn a zero negative before the square root");
      continue;
    }
    Candidates candidates = Fitted(algorithm, workload, ranking);
    if (absl::IsInternal(candidates.status())) return candidates.status();
    if (!candidates.ok()) {
      ranking.declined.emplace(name, candidates.status().message());
      failure.Update(candidates.status());
      continue;
    }
    for (Plan& plan : *candidates) {
      plan.algorithm = name;
      const int64_t prepared = plan.BytesOf(Role::kPrepared);
      const int64_t memory = MemoryBytes(plan);
      const bool over = prepared > budget_.prepared_bytes ||
                        memory - prepared > budget_.scratch_bytes;
      ranking.within_budget += over ? 0 : 1;
      order.emplace_back(
          over, over ? static_cast<double>(memory) : plan.estimated_us(),
          plans.size());
      plans.push_back(std::move(plan));
    }
  }
  if (!forced.empty() && !names.contains(forced)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "algorithm is \"", absl::CHexEscape(forced.substr(0, 64)),
        "\", but must be auto or one of ", absl::StrJoin(names, ", ")));
  }
  const std::string_view subject =
      workload.layer() != nullptr ? "layer" : "operator";
  if (plans.empty() && !ranking.dropped.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        forced.empty() ? "no plan" : "no plan of algorithm ", forced,
        " for this ", subject,
        " works on the device: ", ranking.dropped.begin()->second.reason));
  }
  if (plans.empty()) {
    return absl::Status(
        absl::IsResourceExhausted(failure) ? failure.code()
                                           : absl::StatusCode::kInvalidArgument,
        absl::StrCat(forced.empty() ? "the device" : "algorithm ", forced,
                     " cannot run this ", subject, ": ", failure.message()));
  }
  std::ranges::sort(order);
  for (const auto& [over, cost, index] : order) {
    ranking.declined.erase(plans[index].algorithm);
    ranking.plans.push_back(std::move(plans[index]));
  }
  return ranking;
}

}  // namespace convd
