// start, start + step, ...: a vector that needs no input.
#ifndef CONVD_GRAPH_OPS_RANGE_H_
#define CONVD_GRAPH_OPS_RANGE_H_

#include "graph/operator.h"

namespace convd::op {

struct Range {
  static constexpr std::string_view kType = "range";

  DataType dtype = DataType::kFloat32;
  Scalar start;
  Scalar step;
  Scalar count;

  void Attributes(AttributeCodec& a) {
    a.Require("dtype");
    a("dtype", dtype);
    a("start", start);
    a("step", step);
    a("count", count);
  }

  Arity arity() const { return {0, 0}; }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    RETURN_IF_ERROR(in.Number(start).status());
    RETURN_IF_ERROR(in.Number(step).status());
    ASSIGN_OR_RETURN(const Dim size, in.Integer(count));
    RETURN_IF_ERROR(in.NeedAtMost("the range", size, kMaxIndexedAxis));
    return TensorType{dtype, {size}};
  }

  Precision precision(const Node& /*node*/) const {
    return {.sets_type = true};
  }
  BatchAnswer Batch(const BatchQuery& /*query*/) const { return std::nullopt; }

  void Evaluate(const Operands& /*in*/, HostInputs /*x*/, HostTensor& y) const {
    for (int64_t i = 0; i < y.size(); ++i) {
      y.Set(i, start + step * Scalar::Integer(i));
    }
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_RANGE_H_
