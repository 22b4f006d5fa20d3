// Which values' elements a graph needs. Of the others it needs only the shapes.
#ifndef CONVD_GRAPH_READS_H_
#define CONVD_GRAPH_READS_H_

#include <vector>

#include "graph/graph.h"

namespace convd {

class Reads {
 public:
  explicit Reads(const Graph& graph);

  // How often its elements are needed, by nodes or as an output of the graph.
  int CountOf(const Value* value) const { return counts_[value->id]; }
  // Whether only the shapes of its outputs are needed, so that it need not run.
  bool IsOnlyMeasured(const Node& node) const;

 private:
  std::vector<int> counts_;  // By Value::id.
};

}  // namespace convd

#endif  // CONVD_GRAPH_READS_H_
