// Replaces each composite operator, such as batch norm, by its definition.
#include "common/status_macros.h"
#include "graph/passes/pass.h"

namespace convd::pass {

absl::Status ExpandComposites(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) -> absl::Status {
    if (!node.op->is_composite()) return absl::OkStatus();
    Inserter insert(graph, node);
    const absl::StatusOr<Value*> result = node.op->Expand(node, insert);
    RETURN_IF_ERROR(InNode(graph, node, result.status()));
    // The node itself becomes the last step, so that its output stays as it is.
    Node& last = *(*result)->producer;
    graph.Rewrite(node, last.op, last.inputs);
    graph.EraseIfUnused(last);
    ++context.rewrites;
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
