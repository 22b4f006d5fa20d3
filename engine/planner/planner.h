// Ranks the candidate plans for a workload. Knows nothing of any one algorithm.
#ifndef CONVD_ENGINE_PLANNER_PLANNER_H_
#define CONVD_ENGINE_PLANNER_PLANNER_H_

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/algorithms/algorithm.h"
#include "engine/algorithms/workload.h"
#include "engine/plan/plan.h"
#include "engine/planner/blocklist.h"

namespace convd {

struct MemoryBudget {
  int64_t prepared_bytes = std::numeric_limits<int64_t>::max();
  int64_t scratch_bytes = std::numeric_limits<int64_t>::max();
};

struct DroppedPlan {
  std::string variant;
  std::string reason;
};

struct Ranking {
  // Never empty, all verified. Those within the budget come first, by
  // estimated time; then the others, by memory.
  std::vector<Plan> plans;
  size_t within_budget = 0;
  std::map<std::string, std::string> declined;  // The reason, by algorithm.
  std::map<std::string, DroppedPlan>
      dropped;  // Each algorithm's first blocked one.

  // Those within the budget or, if there are none, the leanest.
  std::span<const Plan> Eligible() const {
    return std::span(plans).first(std::max<size_t>(within_budget, 1));
  }
};

// Prepared weights and scratch.
int64_t MemoryBytes(const Plan& plan);

class Planner {
 public:
  // `blocklist`, if there is one, must outlive the planner.
  Planner(std::span<const Algorithm> algorithms, DeviceInfo device,
          MemoryBudget budget = {}, const Blocklist* blocklist = nullptr)
      : algorithms_(algorithms),
        device_(std::move(device)),
        budget_(budget),
        blocklist_(blocklist) {}

  // With `forced` set, that algorithm's plans alone: INVALID_ARGUMENT if it is
  // unknown or declines. RESOURCE_EXHAUSTED if the device is too small, and
  // FAILED_PRECONDITION if every plan is blocked.
  absl::StatusOr<Ranking> Rank(const Workload& workload,
                               const std::string& forced) const;

  const DeviceInfo& device() const { return device_; }

 private:
  // Both leave out blocked plans, and note them in `ranking`.
  Candidates Verified(const Algorithm& algorithm, const Workload& workload,
                      Ranking& ranking) const;
  Candidates Fitted(const Algorithm& algorithm, const Workload& workload,
                    Ranking& ranking) const;

  std::span<const Algorithm> algorithms_;
  DeviceInfo device_;
  MemoryBudget budget_;
  const Blocklist* blocklist_;
};

}  // namespace convd

#endif  // CONVD_ENGINE_PLANNER_PLANNER_H_
