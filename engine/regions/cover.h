// From a graph and its input shapes to one plan, in two moves. Cover settles
// the layouts, the buffers and the regions. Link joins a plan for each region.
#ifndef CONVD_ENGINE_REGIONS_COVER_H_
#define CONVD_ENGINE_REGIONS_COVER_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/device/device_info.h"
#include "engine/regions/region.h"
#include "graph/graph.h"

namespace convd {

// `graph` has no composite operator, and must outlive the result. Of a graph
// with several stages, only the first is covered.
absl::StatusOr<Covering> Cover(const Graph& graph,
                               std::span<const TensorDesc> inputs);

// The verified plan, given one for each region.
absl::StatusOr<Plan> Link(const Covering& covering, std::vector<Plan> plans,
                          const DeviceInfo& device);

// A small region of each kind that the graph can need, whatever the input
// shapes, and its constants. They are there to be compiled and prepared, not to
// be run.
Covering CoverForAnyShape(const Graph& graph);

}  // namespace convd

#endif  // CONVD_ENGINE_REGIONS_COVER_H_
