// Joins its inputs along one axis.
#ifndef CONVD_GRAPH_OPS_CONCAT_H_
#define CONVD_GRAPH_OPS_CONCAT_H_

#include "graph/operator.h"

namespace convd::op {

struct Concat {
  static constexpr std::string_view kType = "concat";

  int64_t axis = 0;

  void Attributes(AttributeCodec& a) { a("axis", axis); }

  Arity arity() const { return {1, kMaxInputs}; }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    TensorType out = in[0];
    ASSIGN_OR_RETURN(const int along, ResolveAxis(axis, out.rank()));
    bool alike = true;
    for (size_t input = 1; input < in.size(); ++input) {
      const TensorType& other = in[input];
      bool fits = other.rank() == out.rank();
      for (int i = 0; fits && i < out.rank(); ++i) {
        Dim& size = out.shape[i];
        if (i == along) {
          size = size + other.shape[i];
          continue;
        }
        fits = !AlwaysDiffer(size, other.shape[i]);
        if (other.shape[i].fixed()) size = other.shape[i];
      }
      if (!fits) {
        return Invalid("the shapes ", ToString(in[0].shape), " and ",
                       ToString(other.shape), " may differ only on axis ",
                       along);
      }
      alike = alike && other.element == out.element;
      if (other.quantization != out.quantization) out.quantization.reset();
    }
    if (!alike) {
      ASSIGN_OR_RETURN(out.element, in.CommonFloat());
    }
    return out;
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    return query.StaysUnlessIn({*ResolveAxis(axis, query.rank())});
  }

  bool evaluates_formulas() const { return true; }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    const int along = *ResolveAxis(axis, y.rank());
    const Shape strides = BroadcastStrides(y.shape(), y.rank());
    int64_t offset = 0;
    for (const HostTensor* part : x) {
      ForEachElement(part->shape(), [&](int64_t index, const Shape& place) {
        y.Copy(offset + Dot(place, strides), *part, index);
      });
      offset += part->shape()[along] * strides[along];
    }
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_CONCAT_H_
