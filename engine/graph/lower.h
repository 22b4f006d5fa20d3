// From a graph and its input shapes to one plan, in two moves: Lower settles
// layouts, buffers and the operators' steps, and Link fills in the layers'.
#ifndef CONVD_ENGINE_GRAPH_LOWER_H_
#define CONVD_ENGINE_GRAPH_LOWER_H_

#include <cstddef>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "common/model.h"
#include "common/problem.h"
#include "engine/device/device_info.h"
#include "engine/plan/plan.h"

namespace convd {

struct LayerCall {
  int node = 0;
  Problem problem;
  BufferId input = 0;
  BufferId output = 0;
  std::vector<BufferId> residual;  // One or none.
  size_t before_step = 0;
};

struct Lowered {
  Plan operators;  // Has every buffer that holds a value of the graph.
  std::vector<int> step_nodes;  // The node that needed each of its steps.
  std::vector<LayerCall> layers;
};

// `graph` must be valid.
absl::StatusOr<Lowered> Lower(const Graph& graph,
                              std::span<const TensorDesc> inputs,
                              const DeviceInfo& device);

// The verified plan, given one for each layer.
absl::StatusOr<Plan> Link(const Lowered& lowered, std::vector<Plan> layer_plans,
                          const DeviceInfo& device);

// Whether the graph's NCHW convolutions run in NHWC. They do where there are
// several: it is the faster layout, and values need not change between them.
bool RunsChannelsLast(const Graph& graph);

// The constants and every kernel that the operators can need, whatever the
// shapes. It is there to be compiled and prepared, not to be run.
Plan OperatorKernels(const Graph& graph, const DeviceInfo& device);

}  // namespace convd

#endif  // CONVD_ENGINE_GRAPH_LOWER_H_
