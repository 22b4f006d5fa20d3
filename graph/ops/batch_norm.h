// (x - mean) / sqrt(variance + epsilon) * scale + bias, from the inputs x,
// scale, bias, mean and variance.
#ifndef CONVD_GRAPH_OPS_BATCH_NORM_H_
#define CONVD_GRAPH_OPS_BATCH_NORM_H_

#include <set>

#include "graph/graph.h"
#include "graph/ops/activation.h"
#include "graph/ops/cast.h"
#include "graph/ops/elementwise.h"

namespace convd::op {

struct BatchNorm {
  static constexpr std::string_view kType = "batch_norm";

  int64_t axis = 1;  // Of x, for the first axis of the other inputs.
  float epsilon = 1e-5F;

  void Attributes(AttributeCodec& a) {
    a("axis", axis);
    a("epsilon", epsilon);
  }

  Arity arity() const { return {5, 5}; }
  absl::Status Validate() const { return NeedFinite("epsilon", epsilon); }

  // That of the multiplication and the addition that it becomes.
  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    TensorType out = in[0];
    for (size_t input = 1; input < in.size(); ++input) {
      TensorType wide = in[input];
      wide.element = DataType::kFloat32;
      const Operands pair(kType, {&out, &wide}, [](int) { return nullptr; });
      const bool constant = pair.all_constant();
      ASSIGN_OR_RETURN(out, Elementwise{Function::kMultiply, axis}.Infer(pair));
      out.constant = constant;
    }
    return out;
  }

  absl::StatusOr<Value*> Expand(const Node& node, Inserter& add) const {
    // The parameters meet one another first, where their last axes line up.
    std::set<int> ranks;
    for (const Value* input : std::span(node.inputs).subspan(1)) {
      if (!input->type)
        return Invalid("scale, bias, mean and variance need declared shapes");
      if (!Product(input->type->shape).Is(1)) ranks.insert(input->type->rank());
    }
    if (ranks.size() > 1)
      return Invalid(
          "scale, bias, mean and variance differ in their number of axes");
    const auto parameter = [&](size_t input) {
      return add(Cast{DataType::kFloat32}, {node.inputs[input]});
    };
    const auto apply = [&](Function kind, Value* a, Value* b) {
      return add(Elementwise{kind}, {a, b});
    };
    Value* variance = add(Activation::Linear(1, epsilon), {parameter(4)});
    Value* spread = add(Activation{{ActivationKind::kSqrt}}, {variance});
    Value* gain = apply(Function::kDivide, parameter(1), spread);
    Value* center = apply(Function::kMultiply, parameter(3), gain);
    Value* shift = apply(Function::kSubtract, parameter(2), center);
    Value* scaled =
        add(Elementwise{Function::kMultiply, axis}, {node.inputs[0], gain});
    return add(Elementwise{Function::kAdd, axis}, {scaled, shift});
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_BATCH_NORM_H_
