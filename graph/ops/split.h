// Cuts one axis into parts, which must cover it exactly. Each is an output.
#ifndef CONVD_GRAPH_OPS_SPLIT_H_
#define CONVD_GRAPH_OPS_SPLIT_H_

#include "graph/operator.h"

namespace convd::op {

struct Split {
  static constexpr std::string_view kType = "split";

  int64_t axis = 0;
  Scalars sizes;

  void Attributes(AttributeCodec& a) {
    a("axis", axis);
    a("sizes", sizes);
  }

  Arity arity() const { return {.outputs = static_cast<int>(sizes.size())}; }

  absl::Status Validate() const {
    return sizes.empty() ? Invalid("sizes is empty") : absl::OkStatus();
  }

  absl::StatusOr<std::vector<TensorType>> Infer(const Operands& in) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis(axis, in[0].rank()));
    ASSIGN_OR_RETURN(const SymbolicShape parts, in.Integers(sizes));
    std::vector<TensorType> outputs;
    Dim total = 0;
    for (const Dim& part : parts) {
      if (AlwaysBelow(part, 0)) return Invalid("a part has the size ", part);
      outputs.emplace_back(in[0]).shape[along] = part;
      total = total + part;
    }
    if (AlwaysDiffer(total, in[0].shape[along])) {
      return Invalid("the parts of the split add up to ", total, ", but axis ",
                     along, " has ", in[0].shape[along], " cells");
    }
    return outputs;
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    return query.StaysUnlessIn({*ResolveAxis(axis, query.rank())});
  }

  bool evaluates_formulas() const { return true; }

  void Evaluate(const Operands& /*in*/, HostInputs x,
                std::span<HostTensor> parts) const {
    const int along = *ResolveAxis(axis, x[0]->rank());
    const Shape strides = BroadcastStrides(x[0]->shape(), x[0]->rank());
    int64_t offset = 0;
    for (HostTensor& part : parts) {
      CopyStrided(*x[0], offset, strides, part);
      offset += part.shape()[along] * strides[along];
    }
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_SPLIT_H_
