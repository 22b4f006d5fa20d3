// Has a layer apply the activation that follows it. Reshapes and transpositions
// may stand between the two, as where an image becomes tokens.
#include "graph/ops/activation.h"
#include "graph/ops/reshape.h"
#include "graph/ops/transpose.h"
#include "graph/passes/layers.h"
#include "graph/passes/pass.h"
#include "graph/passes/patterns.h"

namespace convd::pass {
namespace {

// What `value` is a view of, by steps whose results nothing else needs.
const Value* BeforeViews(const Value* value) {
  while (value->producer != nullptr && value->only_user() != nullptr &&
         IsOneOf<op::Reshape, op::Transpose>(*value->producer))
    value = value->producer->inputs[0];
  return value;
}

}  // namespace

absl::Status FuseActivation(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) {
    const auto* activation = node.As<op::Activation>();
    if (activation == nullptr) return absl::OkStatus();
    const Value* value = BeforeViews(node.inputs[0]);
    if (value->From<op::Layer>() == nullptr) return absl::OkStatus();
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
    graph.Rewrite(*value->producer, layer, value->producer->inputs);
    // The node takes over the step before it, so that its output stays as it
    // is.
    const Node& last = *node.inputs[0]->producer;
    graph.Rewrite(node, last.op, last.inputs);
    ++context.rewrites;
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
