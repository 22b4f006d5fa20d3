// Lets requests share a batch in a graph that was exported for one sample. Its
// reshapes spell that 1 out, and its constants are joined to a batch of one.
//
// The pass guesses how each would follow the batch. No guess changes what one
// sample gives, and the operators' batch rules then decide whether the graph
// keeps several apart. So a wrong guess only leaves it unbatched.
#include "graph/batching.h"
#include "graph/ops/concat.h"
#include "graph/ops/expand.h"
#include "graph/ops/reshape.h"
#include "graph/passes/pass.h"
#include "graph/stages.h"

namespace convd::pass {

absl::Status FreeBatch(Graph& graph, PassContext& context) {
  if (!IsForOneSample(graph) || HasStages(graph)) return absl::OkStatus();
  const Scalar batch(Formula{AxisOf{graph.inputs()[0]->id, 0}});
  return ForEachNode(graph, [&](Node& node) {
    if (!node.output()->type || node.output()->type->constant)
      return absl::OkStatus();
    if (const auto* reshape = node.As<op::Reshape>();
        reshape != nullptr && !reshape->shape.empty()) {
      op::Reshape freed = *reshape;
      Scalar& first = freed.shape[0];
      if (!first.known() || first.number < 1) return absl::OkStatus();
      first = first * batch;
      graph.Rewrite(node, freed, node.inputs);
      ++context.rewrites;
    } else if (const auto* concat = node.As<op::Concat>()) {
      const TensorType& type = *node.output()->type;
      if (*ResolveAxis(concat->axis, type.rank()) == 0 || !type.shape[0].Is(1))
        return absl::OkStatus();
      Scalars shape(type.rank(), 1);
      shape[0] = batch;
      Inserter insert(graph, node);
      std::vector<Value*> inputs = node.inputs;
      for (Value*& input : inputs) {
        if (input->type->constant) input = insert(op::Expand{shape}, {input});
      }
      if (inputs == node.inputs) return absl::OkStatus();
      graph.Rewrite(node, node.op, std::move(inputs));
      ++context.rewrites;
    }
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
