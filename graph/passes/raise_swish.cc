// Makes one activation of x * sigmoid(a * x), as SiLU and CLIP's quick GELU
// are, and of the hard form x * clamp(x / 6 + 1 / 2, 0, 1). Exporters spell
// them out, the last also as x * relu6(x + 3) / 6.
#include <cmath>
#include <optional>

#include "graph/ops/activation.h"
#include "graph/passes/pass.h"
#include "graph/passes/patterns.h"

namespace convd::pass {
namespace {

using enum ActivationKind;

// But for the rounding of float32 constants.
bool IsNear(double x, double wanted) {
  return std::abs(x - wanted) <= 2e-7 * wanted;
}

// The activation that is `scale` * x * `gate`, if there is one.
std::optional<Activation> SwishOf(const Value* x, const Value* gate,
                                  double scale) {
  const auto* activation = gate->From<op::Activation>();
  if (activation == nullptr) return std::nullopt;
  const Line argument = LineOf(gate->producer->inputs[0], x);
  if (argument.x != x) return std::nullopt;
  if (activation->kind == kSigmoid) {
    const auto slope = static_cast<float>(argument.scale);
    if (scale != 1 || argument.shift != 0 || !std::isfinite(slope) ||
        slope <= 0)
      return std::nullopt;
    return Activation{kSwish, slope};
  }
  double top = 0;
  if (activation->kind == kBoundedRelu) top = activation->alpha;
  if (activation->kind == kClamp && activation->alpha == 0)
    top = activation->beta;
  if (!IsNear(scale * top, 1) || !IsNear(argument.scale * 6, top) ||
      !IsNear(argument.shift * 2, top))
    return std::nullopt;
  return Activation{kHardSwish};
}

}  // namespace

absl::Status RaiseSwish(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) {
    const Line outer = LineOf(node.output());
    const auto factors = OperandsOf(outer.x, op::Function::kMultiply);
    if (factors[0] == nullptr || outer.shift != 0) return absl::OkStatus();
    for (const int side : {0, 1}) {
      Value* x = factors[side];
      const Line gate = LineOf(factors[1 - side]);
      const std::optional<Activation> swish =
          SwishOf(x, gate.x, outer.scale * gate.scale);
      if (!swish || gate.shift != 0) continue;
      const Value* argument = gate.x->producer->inputs[0];
      if (gate.x->only_user() == nullptr ||
          (argument != x && argument->only_user() == nullptr)) {
        context.Decline(node, "its gate is needed elsewhere too");
        break;
      }
      graph.Rewrite(node, op::Activation{*swish}, {x});
      ++context.rewrites;
      break;
    }
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
