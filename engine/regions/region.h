// A region is one piece of work that is planned on its own: a layer, a chain of
// elementwise nodes, or a step of an operator that takes several.
#ifndef CONVD_ENGINE_REGIONS_REGION_H_
#define CONVD_ENGINE_REGIONS_REGION_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/algorithms/workload.h"
#include "engine/plan/plan.h"

namespace convd {

struct Region {
  // The nodes that it computes, in order. For a copy that only changes a
  // layout, the node that needs it.
  std::vector<const Node*> nodes;
  Workload workload;
  std::vector<BufferId>
      inputs;  // Among the covering's buffers, as is `output`.
  BufferId output = 0;
  std::string algorithm;  // One that a layer asks for.
};

// See precompute.h. Regions go by their indices.
struct Precomputed {
  std::set<size_t> regions;  // No request runs these.
  // The buffers of theirs that a request reads, and the regions that each
  // takes.
  std::map<BufferId, std::set<size_t>> results;
};

// Its regions run in order.
struct Covering {
  // It has no step: only the buffers that hold the graph's values, and the
  // preparations that upload its constants.
  Plan values;
  std::vector<Region> regions;
  std::map<const Node*, TensorDesc> outputs;  // Each node's first.
  Precomputed precomputed;
};

}  // namespace convd

#endif  // CONVD_ENGINE_REGIONS_REGION_H_
