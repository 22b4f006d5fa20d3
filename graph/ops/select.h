// One of two tensors, whose shapes may differ: the first, unless a formula of
// sizes is 0.
#ifndef CONVD_GRAPH_OPS_SELECT_H_
#define CONVD_GRAPH_OPS_SELECT_H_

#include "graph/data_sizes.h"
#include "graph/operator.h"

namespace convd::op {

struct Select {
  static constexpr std::string_view kType = "select";

  Scalar condition;

  void Attributes(AttributeCodec& a) { a("condition", condition); }
  Arity arity() const { return {2, 2}; }

  // For fixed sizes.
  size_t ChosenInput(const Operands& in) const {
    return **in.Number(condition) != 0 ? 0 : 1;
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    if (in[0].rank() != in[1].rank()) {
      return Invalid("the branches give ", ToString(in[0].shape), " and ",
                     ToString(in[1].shape), ", which differ in rank");
    }
    TensorType out{in[0].element, in[0].shape};
    if (in[1].element != out.element) {
      ASSIGN_OR_RETURN(out.element, in.CommonFloat());
    }
    ASSIGN_OR_RETURN(const std::optional<double> known, in.Number(condition));
    if (known) return out.WithShape(in[ChosenInput(in)].shape);
    ASSIGN_OR_RETURN(const Dim choice, in.Integer(condition));
    for (int axis = 0; axis < out.rank(); ++axis) {
      Dim& size = out.shape[axis];
      const Dim& other = in[1].shape[axis];
      if (size == other) continue;
      size = Dim::Symbol(
          absl::StrCat("(", choice, kDataMark, size, ":", other, ")"),
          std::min(size.low(), other.low()),
          std::max(size.high(), other.high()));
    }
    return out;
  }

  BatchAnswer Batch(const BatchQuery& query) const { return query.Stays(); }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_SELECT_H_
