// Matrix products of two computed operands.
#ifndef CONVD_GRAPH_OPS_MAT_MUL_H_
#define CONVD_GRAPH_OPS_MAT_MUL_H_

#include <algorithm>
#include <cmath>

#include "graph/operator.h"

namespace convd::op {

// As numpy.matmul.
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

// Multiplies one axis of each sample by a band matrix of its own, which is how
// pictures of different sizes are resized in one batch.
//
// The bands are [N, outputs, 1 + taps]. A row has the index of a cell, and then
// the weights of that cell and of those that follow it. A cell counts for
// nothing if its weight is 0, or if it is outside the input. A uint8 result is
// rounded, with ties going up, and saturates.
struct BandedMatMul {
  static constexpr std::string_view kType = "banded_mat_mul";

  int64_t axis = 1;

  void Attributes(AttributeCodec& a) { a("axis", axis); }
  Arity arity() const { return {2, 2}; }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    if (in[0].element != DataType::kUint8) RETURN_IF_ERROR(in.NeedFloat(0));
    RETURN_IF_ERROR(in.NeedFloat(1));
    TensorType out{in[0].element, in[0].shape};
    const SymbolicShape& bands = in[1].shape;
    if (axis < 1 || axis >= out.rank()) {
      return Invalid("axis is ", axis, ", but must be one of ",
                     ToString(out.shape), " other than the first");
    }
    if (in[1].rank() != 3 || AlwaysDiffer(bands[0], out.shape[0]) ||
        bands[2].Is(0) || out.shape[axis].Is(0)) {
      return Invalid("the bands ", ToString(bands), " do not fit the input ",
                     ToString(out.shape));
    }
    RETURN_IF_ERROR(
        in.NeedAtMost("the axis", out.shape[axis], kMaxIndexedAxis));
    RETURN_IF_ERROR(in.NeedAtMost("a band", bands[2], kMaxIndexedAxis));
    out.shape[axis] = bands[1];
    return out;
  }

  double Operations(const Operands& in, const TensorDesc& output) const {
    return 2 * static_cast<double>(output.elements()) *
           static_cast<double>(in.shape(1)[2]);
  }
  Precision precision(const Node& /*node*/) const {
    return {.exact_inputs = {1}};
  }
  BatchAnswer Batch(const BatchQuery& query) const {
    return query.from.axis == 0 ? query.Stays() : std::nullopt;
  }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    const Shape strides = BroadcastStrides(x[0]->shape(), y.rank());
    const auto size = static_cast<double>(x[0]->shape()[axis]);
    const Shape& bands = x[1]->shape();
    ForEachElement(y.shape(), [&](int64_t index, Shape place) {
      const int64_t row = (place[0] * bands[1] + place[axis]) * bands[2];
      double cell = std::floor(x[1]->Number(row));
      double sum = 0;
      for (int64_t tap = 1; tap < bands[2]; ++tap, ++cell) {
        const double weight = x[1]->Number(row + tap);
        if (weight == 0 || !(cell >= 0 && cell < size)) continue;
        place[axis] = static_cast<int64_t>(cell);
        sum += weight * x[0]->Number(Dot(place, strides));
      }
      if (y.desc.type == DataType::kUint8)
        sum = sum > 0 ? std::min(std::floor(sum + 0.5), 255.0) : 0;
      y.Set(index, sum);
    });
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_MAT_MUL_H_
