// Broadcasts the input with a tensor of `shape`.
#ifndef CONVD_GRAPH_OPS_EXPAND_H_
#define CONVD_GRAPH_OPS_EXPAND_H_

#include "graph/operator.h"

namespace convd::op {

struct Expand {
  static constexpr std::string_view kType = "expand";
  static constexpr bool kRepeats = true;

  Scalars shape;

  void Attributes(AttributeCodec& a) { a("shape", shape); }

  absl::Status Validate() const {
    return ValidateTensor({.shape = Shape(shape.size(), 1)}, "output");
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    ASSIGN_OR_RETURN(SymbolicShape sizes, in.Integers(shape));
    ASSIGN_OR_RETURN(sizes, Broadcast(in[0].shape, sizes));
    return in[0].WithShape(std::move(sizes));
  }

  std::vector<AxisMap> Maps(const Operands& /*in*/) const { return {}; }
  BatchAnswer Batch(const BatchQuery& query) const {
    return query.Broadcasts();
  }
  bool evaluates_formulas() const { return true; }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    CopyStrided(*x[0], 0, BroadcastStrides(x[0]->shape(), y.rank()), y);
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_EXPAND_H_
