// A tensor that is part of the model.
#ifndef CONVD_GRAPH_OPS_CONSTANT_H_
#define CONVD_GRAPH_OPS_CONSTANT_H_

#include <optional>
#include <string>

#include "graph/graph.h"

namespace convd::op {

struct Constant {
  static constexpr std::string_view kType = "constant";

  ConstantTensor tensor;

  void Attributes(AttributeCodec& a) {
    std::optional<ConstantTensor> field = tensor;
    a.Require("constant");
    a("constant", field);
    tensor = *field;
  }

  Arity arity() const { return {0, 0}; }
  absl::Status Validate() const {
    return ValidateTensor(tensor.desc, "constant");
  }
  absl::StatusOr<TensorType> Infer(const Operands& /*in*/) const {
    return TypeOf(tensor.desc);
  }
  BatchAnswer Batch(const BatchQuery& /*query*/) const { return std::nullopt; }

  // A copy of its data, which it must have.
  HostTensor ToHost() const { return {tensor.desc, std::string(tensor.data)}; }
};

// The one element of a real constant, if `value` is that.
inline std::optional<double> OnlyNumberOf(const Value* value) {
  const auto* constant = value->From<Constant>();
  if (constant == nullptr || constant->tensor.desc.elements() != 1 ||
      !IsReal(constant->tensor.desc.type)) {
    return std::nullopt;
  }
  return constant->ToHost().Number(0);
}

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_CONSTANT_H_
