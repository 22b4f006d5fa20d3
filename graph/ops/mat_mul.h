// The matrix product of two computed operands, as numpy.matmul.
#ifndef CONVD_GRAPH_OPS_MAT_MUL_H_
#define CONVD_GRAPH_OPS_MAT_MUL_H_

#include "graph/operator.h"

namespace convd::op {

struct MatMul {
  static constexpr std::string_view kType = "mat_mul";

  void Attributes(AttributeCodec& /*a*/) {}

  std::string_view name() const { return "matmul"; }
  Arity arity() const { return {2, 2}; }

  // The axis of operand `input` along which the products are summed.
  static int SummedAxis(size_t input, int rank) {
    return input == 0 || rank == 1 ? rank - 1 : rank - 2;
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    const SymbolicShape& a = in[0].shape;
    const SymbolicShape& b = in[1].shape;
    TensorType out;
    ASSIGN_OR_RETURN(out.element, in.CommonFloat());
    if (a.empty() || b.empty() ||
        AlwaysDiffer(a.back(), b[SummedAxis(1, in[1].rank())])) {
      return Invalid("the shapes ", ToString(a), " and ", ToString(b),
                     " have no matrix product");
    }
    const auto stack = [](const SymbolicShape& shape) {
      return SymbolicShape(shape.begin(),
                           shape.end() - (shape.size() == 1 ? 1 : 2));
    };
    ASSIGN_OR_RETURN(out.shape, Broadcast(stack(a), stack(b)));
    if (a.size() > 1) out.shape.push_back(a[a.size() - 2]);
    if (b.size() > 1) out.shape.push_back(b.back());
    return out;
  }

  double Operations(const Operands& in, const TensorDesc& output) const {
    return 2 * static_cast<double>(output.elements()) *
           static_cast<double>(in.shape(0).back());
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    const int axis = query.from.axis;
    const int summed = SummedAxis(query.input, query.rank());
    if (axis == summed) return std::nullopt;
    // A product with a vector loses the summed axis.
    if (query.in[1 - query.input].rank() == 1) {
      return query.MovesTo(axis < summed ? axis : axis - 1);
    }
    return query.Broadcasts();
  }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    Shape a = x[0]->shape();
    Shape b = x[1]->shape();
    Shape shape = y.shape();
    if (b.size() == 1) {
      b.push_back(1);
      shape.push_back(1);
    }
    if (a.size() == 1) shape.insert(shape.end() - 1, 1);
    Shape a_strides = BroadcastStrides(a, shape.size());
    Shape b_strides = BroadcastStrides(b, shape.size());
    const int64_t a_step = std::exchange(a_strides.back(), 0);
    const int64_t b_step = std::exchange(b_strides[shape.size() - 2], 0);
    ForEachElement(shape, [&](int64_t index, const Shape& place) {
      const int64_t row = Dot(place, a_strides);
      const int64_t column = Dot(place, b_strides);
      double sum = 0;
      for (int64_t k = 0; k < a.back(); ++k) {
        sum +=
            x[0]->Number(row + k * a_step) * x[1]->Number(column + k * b_step);
      }
      y.Set(index, sum);
    });
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_MAT_MUL_H_
