// Converts each element to another type. Between integer types it is exact.
// Other casts go by way of float32, and round towards zero if they give an
// integer. An integer that does not fit saturates. All but 0 is true.
#ifndef CONVD_GRAPH_OPS_CAST_H_
#define CONVD_GRAPH_OPS_CAST_H_

#include "graph/operator.h"

namespace convd::op {

struct Cast {
  static constexpr std::string_view kType = "cast";

  DataType dtype = DataType::kFloat32;
  // Between integer types, keeps the low bits instead of saturating.
  bool wrap = false;

  void Attributes(AttributeCodec& a) {
    a.Require("dtype");
    a("dtype", dtype);
    a("wrap", wrap);
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    if (!in.on_host() && in[0].element == DataType::kFloat64) {
      return Invalid("input.dtype is float64, which only convolve takes");
    }
    return dtype == in[0].element ? in[0] : TensorType{dtype, in[0].shape};
  }

  Precision precision(const Node& /*node*/) const {
    return {.sets_type = true};
  }
  BatchAnswer Batch(const BatchQuery& query) const { return query.Stays(); }
  bool evaluates_formulas() const { return true; }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    const bool saturates = !wrap && IsInteger(dtype);
    for (int64_t i = 0; i < y.size(); ++i) {
      const Scalar element = x[0]->At(i);
      y.Set(i, AsType(element, dtype));
      // An integer that did not fit comes back as another.
      if (saturates && element.bits && y.At(i) != element) {
        y.Set(i, element.number);
      }
    }
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_CAST_H_
