// Makes one activation of x * sigmoid(x), and of its hard form
// x * clamp(x / 6 + 1 / 2, 0, 1). Exporters spell both out.
#include <cmath>

#include "graph/ops/activation.h"
#include "graph/passes/pass.h"
#include "graph/passes/patterns.h"

namespace convd::pass {
namespace {

using enum ActivationKind;

// The input of the activation that gives `value`, if that is the one `wanted`.
Value* InputOfActivation(const Value* value, const Activation& wanted) {
  const auto* found =
      value != nullptr ? value->From<op::Activation>() : nullptr;
  const bool matches = found != nullptr && found->kind == wanted.kind &&
                       std::abs(found->alpha - wanted.alpha) <= 1e-7F &&
                       found->beta == wanted.beta;
  return matches ? value->producer->inputs[0] : nullptr;
}

}  // namespace

absl::Status RaiseSwish(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) {
    const auto factors = OperandsOf(node.output(), op::Function::kMultiply);
    if (factors[0] == nullptr) return absl::OkStatus();
    for (const int side : {0, 1}) {
      Value* x = factors[side];
      const Value* gate = factors[1 - side];
      const Value* line = InputOfActivation(gate, {kClamp, 0, 1});
      const bool soft = InputOfActivation(gate, {kSigmoid}) == x;
      if (!soft && InputOfActivation(line, {kLinear, 1.0F / 6, 0.5F}) != x)
        continue;
      if (gate->only_user() == nullptr ||
          (!soft && line->only_user() == nullptr)) {
        context.Decline(node, "its gate is needed elsewhere too");
        break;
      }
      graph.Rewrite(
          node,
          soft ? op::Activation{{kSwish, 1}} : op::Activation{{kHardSwish}},
          {x});
      ++context.rewrites;
      break;
    }
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
