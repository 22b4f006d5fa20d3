// Layer norm or RMS norm along one axis, with its scale, its shift and an
// activation. The scale and the shift have one element, or one for each cell of
// that axis.
#ifndef CONVD_GRAPH_OPS_LAYER_NORM_H_
#define CONVD_GRAPH_OPS_LAYER_NORM_H_

#include <cmath>

#include "common/layer_rules.h"
#include "graph/ops/activation.h"

namespace convd::op {

// What layer norm and group norm share: the inputs x, scale and shift.
struct ScaledNorm {
  float epsilon = 1e-5F;
  convd::Activation activation;

  void Attributes(AttributeCodec& a) {
    a("epsilon", epsilon);
    ActivationAttributes(a, "activation.", activation);
  }
  Arity arity() const { return {3, 3}; }
  absl::Status Validate() const {
    RETURN_IF_ERROR(NeedFinite("epsilon", epsilon));
    if (epsilon < 0)
      return Invalid("epsilon is ", epsilon, ", but must be at least 0");
    return CheckActivation(activation);
  }

 protected:
  // `axis` is that of the scale and the shift.
  static absl::StatusOr<TensorType> InferAlong(const Operands& in, int axis) {
    for (size_t input = 0; input < in.size(); ++input)
      RETURN_IF_ERROR(in.NeedFloat(input));
    for (const size_t input : {1, 2}) {
      const Dim count = Product(in[input].shape);
      if (AlwaysDiffer(count, 1) && AlwaysDiffer(count, in[0].shape[axis])) {
        return Invalid("the scale or the shift has ", count,
                       " elements, but axis ", axis, " has ", in[0].shape[axis],
                       " cells");
      }
    }
    return in[0];
  }

  // Normalizes the elements of `row`. cell(i) is the place of row[i] on that
  // axis.
  void EvaluateRow(HostInputs x, const Row& row, bool centers, auto cell,
                   HostTensor& y) const {
    const auto count = static_cast<double>(row.size());
    double mean = 0;
    for (int64_t i = 0; i < row.size(); ++i)
      mean += centers ? x[0]->Number(row[i]) / count : 0;
    double variance = 0;
    for (int64_t i = 0; i < row.size(); ++i)
      variance += std::pow(x[0]->Number(row[i]) - mean, 2) / count;
    for (int64_t i = 0; i < std::ssize(row); ++i) {
      const double unit =
          (x[0]->Number(row[i]) - mean) / std::sqrt(variance + epsilon);
      y.Set(row[i],
            Activated(activation, unit * x[1]->Number(cell(i) % x[1]->size()) +
                                      x[2]->Number(cell(i) % x[2]->size())));
    }
  }
};

struct LayerNorm : ScaledNorm {
  static constexpr std::string_view kType = "layer_norm";

  int64_t axis = -1;
  bool rms = false;  // It subtracts no mean.

  void Attributes(AttributeCodec& a) {
    ScaledNorm::Attributes(a);
    a("axis", axis);
    a("rms", rms);
  }
  std::string_view name() const { return rms ? "rms_norm" : kType; }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis(axis, in[0].rank()));
    return InferAlong(in, along);
  }
  BatchAnswer Batch(const BatchQuery& query) const {
    if (query.input > 0) return std::nullopt;
    return query.StaysUnlessIn({*ResolveAxis(axis, query.rank())});
  }
  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    ForEachRow(y.shape(), {*ResolveAxis(axis, y.rank())}, [&](const Row& row) {
      EvaluateRow(x, row, !rms, [](int64_t i) { return i; }, y);
    });
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_LAYER_NORM_H_
