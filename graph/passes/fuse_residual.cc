// Has a layer add what is added to its result, as its second input. A layer
// that has an activation adds it after that.
#include "graph/passes/layers.h"
#include "graph/passes/pass.h"
#include "graph/passes/patterns.h"

namespace convd::pass {

absl::Status FuseResidual(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) {
    const auto terms = OperandsOf(node.output(), op::Function::kAdd);
    if (terms[0] == nullptr) return absl::OkStatus();
    std::string_view reason;
    for (const int side : {0, 1}) {
      const Value* value = terms[side];
      if (value->From<op::Layer>() == nullptr) continue;
      const Node& layer = *value->producer;
      op::Layer fused = *layer.As<op::Layer>();
      fused.add_after_activation =
          fused.activation.kind != ActivationKind::kIdentity;
      // What is broadcast would take a pass of its own all the same.
      const bool alike = SameType(terms[0], terms[1]);
      reason = layer.inputs.size() > 1 ? "the layer has a second input"
                                       : ReasonNotToFuse(value, alike);
      if (!reason.empty()) continue;
      graph.Rewrite(node, fused, {layer.inputs[0], terms[1 - side]});
      ++context.rewrites;
      break;
    }
    if (!reason.empty()) context.Decline(node, reason);
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
