// The sums at the heart of `filter`: planes [N, G, D, H, W] under the weights
// [G, D, H, W] of their groups, wherever those fit whole. Unlike a layer, it
// takes float64, and int64, whose sums wrap around.
#ifndef CONVD_GRAPH_OPS_CORRELATE_PLANES_H_
#define CONVD_GRAPH_OPS_CORRELATE_PLANES_H_

#include "graph/operator.h"

namespace convd::op {

struct CorrelatePlanes {
  static constexpr std::string_view kType = "correlate_planes";

  void Attributes(AttributeCodec& /*a*/) {}
  Arity arity() const { return {2, 2}; }

  static absl::Status CheckType(DataType type) {
    if (type == DataType::kFloat32 || type == DataType::kFloat64 ||
        type == DataType::kInt64) {
      return absl::OkStatus();
    }
    return Invalid("the weights are ", Name(type),
                   ", but must be float32, float64 or int64");
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    RETURN_IF_ERROR(CheckType(in[1].element));
    TensorType out{in[0].element, in[0].shape};
    bool fits = out.element == in[1].element && out.rank() == 5 &&
                in[1].rank() == 4 &&
                !AlwaysDiffer(out.shape[1], in[1].shape[0]);
    for (int axis = 2; fits && axis < 5; ++axis) {
      const Dim& taps = in[1].shape[axis - 1];
      fits = !AlwaysBelow(out.shape[axis], taps) && !taps.Is(0);
      out.shape[axis] = out.shape[axis] - taps + 1;
    }
    if (fits) return out;
    return Invalid("the weights ", ToString(in[1]), " do not fit the planes ",
                   ToString(in[0]));
  }

  double Operations(const Operands& in, const TensorDesc& output) const {
    return 2 * static_cast<double>(output.elements()) *
           static_cast<double>(in[1].desc().elements()) /
           static_cast<double>(output.shape[1]);
  }
  Precision precision(const Node& /*node*/) const {
    return {.exact_inputs = {0, 1}};
  }
  BatchAnswer Batch(const BatchQuery& query) const {
    return query.input == 0 && query.from.axis == 0 ? query.Stays()
                                                    : std::nullopt;
  }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    const Shape strides = BroadcastStrides(x[0]->shape(), 5);
    const Shape window = {1, 1, x[1]->shape()[1], x[1]->shape()[2],
                          x[1]->shape()[3]};
    const int64_t taps = x[1]->size() / x[1]->shape()[0];
    const DataType type = y.desc.type;
    const auto bits = [&](size_t input, int64_t index) {
      return static_cast<uint64_t>(IntegerAt(x[input]->data, type, index));
    };
    ForEachElement(y.shape(), [&](int64_t index, const Shape& cell) {
      double sum = 0;
      uint64_t exact = 0;
      ForEachElement(window, [&](int64_t tap, const Shape& offset) {
        const int64_t at = Dot(cell, strides) + Dot(offset, strides);
        tap += cell[1] * taps;
        if (IsReal(type)) {
          sum += x[0]->Number(at) * x[1]->Number(tap);
        } else {
          exact += bits(0, at) * bits(1, tap);
        }
      });
      IsReal(type)
          ? y.Set(index, sum)
          : SetInteger(y.data, type, index, static_cast<int64_t>(exact));
    });
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_CORRELATE_PLANES_H_
