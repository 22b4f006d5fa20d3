// Has a layer add what is added to its result, as its second input.
#include "graph/ops/elementwise.h"
#include "graph/passes/layers.h"
#include "graph/passes/pass.h"

namespace convd::pass {

absl::Status FuseResidual(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) {
    const auto* sum = node.As<op::Elementwise>();
    if (sum == nullptr || sum->kind != op::Function::kAdd || sum->axis) {
      return absl::OkStatus();
    }
    std::string_view reason;
    for (const int side : {0, 1}) {
      const Value* value = node.inputs[side];
      if (value->From<op::Layer>() == nullptr) continue;
      const Node& layer = *value->producer;
      reason = layer.inputs.size() > 1 ? "the layer has a second input"
                                       : ReasonNotToFuse(value);
      if (!reason.empty()) continue;
      graph.Rewrite(node, layer.op, {layer.inputs[0], node.inputs[1 - side]});
      ++context.rewrites;
      break;
    }
    if (!reason.empty()) context.Decline(node, reason);
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
