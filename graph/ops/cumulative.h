// Running sums or products along one axis.
#ifndef CONVD_GRAPH_OPS_CUMULATIVE_H_
#define CONVD_GRAPH_OPS_CUMULATIVE_H_

#include "graph/operator.h"
#include "graph/ops/functions.h"

namespace convd::op {

struct Cumulative {
  static constexpr std::string_view kType = "cumulative";

  static constexpr auto kKinds = std::to_array<Named<Function>>({
      {Function::kAdd, "sum"},
      {Function::kMultiply, "product"},
  });

  Function kind = Function::kAdd;
  int64_t axis = 0;
  bool exclusive = false;  // Each result leaves out its own element.
  bool reverse = false;    // It starts at the end.

  void Attributes(AttributeCodec& a) {
    a("kind", kind, kKinds);
    a("axis", axis);
    a("exclusive", exclusive);
    a("reverse", reverse);
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    RETURN_IF_ERROR(ResolveAxis(axis, in[0].rank()).status());
    if (in[0].element == DataType::kBool)
      return Invalid("input.dtype is bool, which has no arithmetic");
    return TensorType{in[0].element, in[0].shape};
  }

  Precision precision(const Node& /*node*/) const {
    return {.overflows = true};
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    return query.StaysUnlessIn({*ResolveAxis(axis, query.rank())});
  }

  bool evaluates_formulas() const { return true; }
  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    ForEachRow(y.shape(), {*ResolveAxis(axis, y.rank())}, [&](const Row& row) {
      Scalar total = Scalar::Integer(kind == Function::kAdd ? 0 : 1);
      for (int64_t i = 0; i < row.size(); ++i) {
        const int64_t at = row[reverse ? row.size() - 1 - i : i];
        const Scalar next = ValueOf(kind, total, x[0]->At(at));
        y.Set(at, exclusive ? total : next);
        total = next;
      }
    });
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_CUMULATIVE_H_
