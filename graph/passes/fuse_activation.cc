// Has a layer apply the activation that follows it.
#include "graph/ops/activation.h"
#include "graph/passes/layers.h"
#include "graph/passes/pass.h"

namespace convd::pass {

absl::Status FuseActivation(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) {
    const auto* activation = node.As<op::Activation>();
    if (activation == nullptr || node.inputs[0]->From<op::Layer>() == nullptr) {
      return absl::OkStatus();
    }
    const Value* value = node.inputs[0];
    const std::string_view reason =
        graph.compute_float16 && node.op->precision(node).overflows
            ? "its result could overflow in float16"
            : ReasonNotToFuse(value);
    if (!reason.empty()) {
      context.Decline(node, reason);
      return absl::OkStatus();
    }
    op::Layer layer = *value->From<op::Layer>();
    layer.activation = *activation;
    graph.Rewrite(node, layer, value->producer->inputs);
    ++context.rewrites;
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
