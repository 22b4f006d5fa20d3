// Runs a layer that is too large for one binding as several smaller ones,
// each on copies of its parts of the tensors. Works with any algorithm.
#ifndef CONVD_ENGINE_PLANNER_PARTITION_H_
#define CONVD_ENGINE_PLANNER_PARTITION_H_

#include <functional>

#include "absl/status/statusor.h"
#include "engine/algorithms/workload.h"
#include "engine/device/device_info.h"
#include "engine/plan/plan.h"

namespace convd {

inline constexpr int kMaxPieces = 1024;

// In bytes, of those that hold its inputs and its output.
int64_t LargestBuffer(const Workload& workload);

// A verified plan for a piece; RESOURCE_EXHAUSTED asks for a smaller one.
using PlanPiece = std::function<absl::StatusOr<Plan>(const Workload&)>;

absl::StatusOr<Plan> PartitionLayer(const Problem& problem,
                                    const DeviceInfo& device,
                                    const PlanPiece& plan_piece);

}  // namespace convd

#endif  // CONVD_ENGINE_PLANNER_PARTITION_H_
