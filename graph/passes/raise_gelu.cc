// Makes one activation of x * (1 + erf(x / sqrt(2))) / 2, in whichever order an
// exporter has written its factors.
#include <numbers>

#include "graph/ops/activation.h"
#include "graph/passes/pass.h"
#include "graph/passes/patterns.h"

namespace convd::pass {
namespace {

// The x of which `value` is the GELU, or null.
Value* FindInput(Value* value) {
  const Line outer = LineOf(value);
  const auto factors = OperandsOf(outer.x, op::Function::kMultiply);
  for (const int side : {0, 1}) {
    const Line gate = LineOf(factors[side]);
    const Line other = LineOf(factors[1 - side]);
    const Line argument = LineOf(OperandsOf(gate.x, op::Function::kErf)[0]);
    if (argument.x == nullptr || argument.x != other.x || outer.shift != 0 ||
        gate.shift != gate.scale) {
      continue;
    }
    // Both lines may have gone back past x, through a bias that comes before
    // it.
    const double factor = outer.scale * gate.scale * 2;
    for (Value* x :
         {factors[1 - side],
          OperandsOf(factors[1 - side], op::Function::kMultiply)[0],
          OperandsOf(factors[1 - side], op::Function::kMultiply)[1], other.x}) {
      const Line own = LineOf(x);
      if (own.x == other.x && SameType(x, value) &&
          IsAbout(other.scale * factor, own.scale) &&
          IsAbout(other.shift * factor, own.shift) &&
          IsAbout(argument.scale * std::numbers::sqrt2, own.scale) &&
          IsAbout(argument.shift * std::numbers::sqrt2, own.shift)) {
        return x;
      }
    }
  }
  return nullptr;
}

}  // namespace

absl::Status RaiseGelu(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) {
    if (Value* x = FindInput(node.output())) {
      graph.Rewrite(node, op::Activation{{ActivationKind::kGelu}}, {x});
      ++context.rewrites;
    }
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
