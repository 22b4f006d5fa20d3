// Erases the nodes on which no output depends.
#include "graph/passes/pass.h"

namespace convd::pass {

absl::Status RemoveUnused(Graph& graph, PassContext& context) {
  const size_t before = graph.nodes().size();
  for (Node* node : graph.NodesInOrder()) graph.EraseIfUnused(*node);
  context.rewrites += static_cast<int>(before - graph.nodes().size());
  return absl::OkStatus();
}

}  // namespace convd::pass
