// What an algorithm is: a pure function from a workload to candidate plans.
#ifndef CONVD_ENGINE_ALGORITHMS_ALGORITHM_H_
#define CONVD_ENGINE_ALGORITHMS_ALGORITHM_H_

#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/problem.h"
#include "engine/device/device_info.h"
#include "engine/plan/plan.h"

namespace convd {

// The plans, or why there are none: FAILED_PRECONDITION declines the layer, and
// must not depend on the input's shape; RESOURCE_EXHAUSTED asks for a smaller
// problem. The planner drops the plans that the device cannot run.
using Candidates = absl::StatusOr<std::vector<Plan>>;

class Workload;

struct Algorithm {
  std::string_view name;  // Entries may share one: their plans are pooled.
  bool (*takes)(const Workload& workload);  // Whether it is for this kind.
  Candidates (*candidates)(const Workload& workload, const DeviceInfo& device);
  // Rounding can make a sum of non-negative terms slightly negative.
  bool is_transform = false;
  // A small workload that it takes. Null if it is for layers.
  Workload (*example)() = nullptr;
};

std::span<const Algorithm> AllAlgorithms();

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_ALGORITHM_H_
