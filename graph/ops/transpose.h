// Reorders the axes.
#ifndef CONVD_GRAPH_OPS_TRANSPOSE_H_
#define CONVD_GRAPH_OPS_TRANSPOSE_H_

#include <algorithm>

#include "graph/operator.h"

namespace convd::op {

struct Transpose {
  static constexpr std::string_view kType = "transpose";

  Shape axes;  // The input's axis for each of the output's.

  void Attributes(AttributeCodec& a) { a("axes", axes); }

  // `axes`, counted from the front.
  absl::StatusOr<std::vector<int>> Order() const {
    return ResolveAxes(axes, axes.size());
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    if (std::ssize(axes) != in[0].rank()) {
      return Invalid("axes is ", ToString(axes), ", but the input has ",
                     in[0].rank(), " axes");
    }
    ASSIGN_OR_RETURN(const std::vector<int> order, Order());
    SymbolicShape shape;
    for (const int axis : order) shape.push_back(in[0].shape[axis]);
    return in[0].WithShape(std::move(shape));
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    const std::vector<int> order = *Order();
    return query.MovesTo(std::ranges::find(order, query.from.axis) -
                         order.begin());
  }

  bool evaluates_formulas() const { return true; }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    const Shape dense = BroadcastStrides(x[0]->shape(), y.rank());
    const std::vector<int> order = *Order();
    Shape strides;
    for (const int axis : order) strides.push_back(dense[axis]);
    CopyStrided(*x[0], 0, strides, y);
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_TRANSPOSE_H_
