// (x - mean) / sqrt(variance + epsilon) * scale + bias, from the inputs x,
// scale, bias, mean and variance. The last four have a number for each channel.
#ifndef CONVD_GRAPH_OPS_BATCH_NORM_H_
#define CONVD_GRAPH_OPS_BATCH_NORM_H_

#include <array>

#include "graph/graph.h"
#include "graph/ops/activation.h"
#include "graph/ops/cast.h"
#include "graph/ops/elementwise.h"

namespace convd::op {

struct BatchNorm {
  static constexpr std::string_view kType = "batch_norm";

  int64_t axis = 1;  // That of x's channels.
  float epsilon = 1e-5F;

  void Attributes(AttributeCodec& a) {
    a("axis", axis);
    a("epsilon", epsilon);
  }

  Arity arity() const { return {5, 5}; }
  absl::Status Validate() const { return NeedFinite("epsilon", epsilon); }

  // `input` is one of 1 to 4.
  static absl::Status CheckParameter(size_t input, const SymbolicShape& shape,
                                     const Dim& channels) {
    constexpr auto kNames =
        std::to_array<std::string_view>({"scale", "bias", "mean", "variance"});
    if (shape.size() == 1 && !AlwaysDiffer(shape[0], channels))
      return absl::OkStatus();
    return Invalid(kNames[input - 1], " has the shape ", ToString(shape),
                   ", but must be a vector with one number for each channel",
                   channels.fixed() ? absl::StrCat(": [", channels, "]") : "");
  }

  // That of the multiplication and the addition that it becomes.
  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    TensorType out = in[0];
    ASSIGN_OR_RETURN(const int along, ResolveAxis(axis, out.rank()));
    for (size_t input = 1; input < in.size(); ++input) {
      RETURN_IF_ERROR(CheckParameter(input, in[input].shape, out.shape[along]));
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
    // If x has no type, Infer has checked nothing.
    Dim channels = Dim::Free("channels");
    for (size_t input = 1; input < node.inputs.size(); ++input) {
      const std::optional<TensorType>& type = node.inputs[input]->type;
      if (!type)
        return Invalid("scale, bias, mean and variance need declared shapes");
      RETURN_IF_ERROR(CheckParameter(input, type->shape, channels));
      if (!channels.fixed()) channels = type->shape[0];
    }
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
