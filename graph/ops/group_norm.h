// Group norm or instance norm of [N, C, spatial...], with its scale, its shift
// and an activation. The scale and the shift have one element, or one for each
// channel.
#ifndef CONVD_GRAPH_OPS_GROUP_NORM_H_
#define CONVD_GRAPH_OPS_GROUP_NORM_H_

#include "graph/ops/layer_norm.h"

namespace convd::op {

struct GroupNorm : ScaledNorm {
  static constexpr std::string_view kType = "group_norm";

  int64_t groups = 0;  // 0 makes a group of each channel: instance norm.

  void Attributes(AttributeCodec& a) {
    ScaledNorm::Attributes(a);
    a("groups", groups);
  }
  std::string_view name() const {
    return groups == 0 ? "instance_norm" : kType;
  }
  absl::Status Validate() const {
    RETURN_IF_ERROR(CheckList("groups", {groups}, 1, 0));
    return ScaledNorm::Validate();
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    const SymbolicShape& shape = in[0].shape;
    if (shape.size() < 2 ||
        (groups > 0 && shape[1].fixed() && shape[1].value() % groups != 0)) {
      return Invalid("input.shape is ", ToString(shape),
                     ", but needs a batch axis and channels that divide into ",
                     groups, " groups");
    }
    return InferAlong(in, 1);
  }
  BatchAnswer Batch(const BatchQuery& query) const {
    return query.input == 0 && query.from.axis == 0 ? query.Stays()
                                                    : std::nullopt;
  }
  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    const int64_t channels = y.shape()[1];
    const int64_t positions = y.size() / (y.shape()[0] * channels);
    const int64_t length = (groups == 0 ? 1 : channels / groups) * positions;
    ForEachRow({y.size() / length, length}, {1}, [&](const Row& row) {
      EvaluateRow(
          x, row, true,
          [&](int64_t i) { return row[i] / positions % channels; }, y);
    });
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_GROUP_NORM_H_
