// Has a quantized layer add the integers that are added to its result, as its
// second input. A quantized file spells that sum in floats, between casts.
#include <limits>

#include "graph/ops/cast.h"
#include "graph/passes/layers.h"
#include "graph/passes/pass.h"
#include "graph/passes/patterns.h"

namespace convd::pass {
namespace {

// The same as LineOf, but from the integers that are cast to the line's start.
// Its `x` is null unless they have the type of `result`.
Line TermOf(Value* value, const Value* result) {
  Line line = LineOf(value);
  Value* integers = InputOf<op::Cast>(line.x);
  const bool fits = SameType(integers, result) && value->type &&
                    value->type->element == DataType::kFloat32;
  line.x = fits ? integers : nullptr;
  return line;
}

// Whether the values between `from` and `to` serve nothing else.
bool LeadsOnlyTo(const Value* from, const Value* to) {
  while (from != to && from->only_user() != nullptr)
    from = from->only_user()->output();
  return from == to;
}

// Gives what `value` rectifies, and sets the floor. That may be `value` itself.
Value* BeforeFloor(Value* value, float& low) {
  const auto* clamp =
      value != nullptr ? value->From<op::Activation>() : nullptr;
  if (clamp == nullptr || clamp->kind != ActivationKind::kClamp ||
      clamp->beta != std::numeric_limits<float>::infinity()) {
    return value;
  }
  low = std::max(low, clamp->alpha);
  return value->producer->inputs[0];
}

}  // namespace

absl::Status FuseIntegerSum(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) {
    const auto* cast = node.As<op::Cast>();
    if (cast == nullptr || !IsQuantized(cast->dtype)) return absl::OkStatus();
    auto low = static_cast<float>(RangeOf(cast->dtype).first);
    const Line sum = LineOf(
        BeforeFloor(OperandsOf(node.inputs[0], op::Function::kRound)[0], low));
    const auto operands = OperandsOf(sum.x, op::Function::kAdd);
    const std::array terms = {TermOf(operands[0], node.output()),
                              TermOf(operands[1], node.output())};
    if (terms[0].x == nullptr || terms[1].x == nullptr) return absl::OkStatus();
    std::string_view reason;
    for (const int side : {0, 1}) {
      const Line& own = terms[side];
      const Line& other = terms[1 - side];
      const auto* layer = own.x->From<op::Layer>();
      if (layer == nullptr) continue;
      op::Layer fused = *layer;
      fused.integer_sum = {
          static_cast<float>(own.scale * sum.scale),
          static_cast<float>(other.scale * sum.scale),
          static_cast<float>((own.shift + other.shift) * sum.scale + sum.shift),
          low};
      reason = layer->integer_sum ? "the layer has a second input"
               : !LeadsOnlyTo(own.x, node.output())
                   ? "the layer's result is needed elsewhere too"
               : !fused.Validate().ok() ? "the sum could overflow"
                                        : "";
      if (!reason.empty()) continue;
      graph.Rewrite(node, fused, {own.x->producer->inputs[0], other.x});
      ++context.rewrites;
      break;
    }
    if (!reason.empty()) context.Decline(node, reason);
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
