#include "graph/passes/patterns.h"

#include <cmath>

#include "graph/passes/affine.h"

namespace convd::pass {

std::array<Value*, 2> OperandsOf(const Value* value, op::Function function) {
  const auto* map = value != nullptr ? value->From<op::Elementwise>() : nullptr;
  if (map == nullptr || map->kind != function || map->axis) return {};
  const std::vector<Value*>& inputs = value->producer->inputs;
  return {inputs[0], inputs.size() > 1 ? inputs[1] : nullptr};
}

Line LineOf(Value* value, const Value* start) {
  constexpr int kMostSteps =
      8;  // So that a long chain takes no quadratic time.
  Line line{value};
  for (int step = 0; step < kMostSteps && line.x != nullptr &&
                     line.x != start && line.x->producer != nullptr;
       ++step) {
    const Node& node = *line.x->producer;
    std::optional<Affine> affine;
    const auto x = std::ranges::find_if(node.inputs, [&](const Value* input) {
      if (SameType(input, line.x))
        affine = AffineOf(node, input, {input->type->rank()});
      return affine && affine->is_finite();
    });
    if (x == node.inputs.end()) break;
    line = {*x, line.scale * affine->scale[0],
            line.scale * affine->shift[0] + line.shift};
  }
  return line;
}

bool SameType(const Value* a, const Value* b) {
  return a != nullptr && b != nullptr && a->type && b->type &&
         a->type->element == b->type->element &&
         a->type->shape == b->type->shape;
}

}  // namespace convd::pass
