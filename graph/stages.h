// Cuts a graph where a size comes from the data, at each op::ReadSize. All the
// shapes of a *stage* are known once the stages before it have run, so each is
// planned as a graph of its own. Values are named by their ids in the whole
// graph.
#ifndef CONVD_GRAPH_STAGES_H_
#define CONVD_GRAPH_STAGES_H_

#include <utility>
#include <vector>

#include "graph/graph.h"
#include "graph/ops/read_size.h"

namespace convd {

// By Value::id: the first stage in which the value can be computed.
std::vector<int> StagesOfValues(const Graph& graph);

bool HasStages(const Graph& graph);

struct Stage {
  struct Size {
    int value = 0;  // The output of `op`.
    op::ReadSize op;
  };

  // Its inputs declare no type. Its outputs are `outputs`, and then the int64
  // that each of `sizes` is read from.
  Graph graph;
  std::vector<int> inputs;
  // What the whole graph gives or a later stage reads.
  std::vector<int> outputs;
  std::vector<Size> sizes;
  // What a later stage only measures, and which value of `graph` that is.
  std::vector<std::pair<int, const Value*>> measured;
  // For each of its nodes: the Node::id in the whole graph.
  std::vector<int> nodes;
};

// What depends on no input's data is repeated in each stage that needs it.
std::vector<Stage> CutIntoStages(const Graph& graph);

}  // namespace convd

#endif  // CONVD_GRAPH_STAGES_H_
