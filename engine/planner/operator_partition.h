// Runs an operator's workload that is too large for the device as several
// smaller ones. Works with any algorithm.
#ifndef CONVD_ENGINE_PLANNER_OPERATOR_PARTITION_H_
#define CONVD_ENGINE_PLANNER_OPERATOR_PARTITION_H_

#include "engine/planner/partition.h"

namespace convd {

// `failure` is why the whole workload has no plan. It is the result too if the
// workload cannot be cut.
absl::StatusOr<Plan> PartitionOperator(const Workload& workload,
                                       const absl::Status& failure,
                                       const DeviceInfo& device,
                                       const PlanPiece& plan_piece);

}  // namespace convd

#endif  // CONVD_ENGINE_PLANNER_OPERATOR_PARTITION_H_
