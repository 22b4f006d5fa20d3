// Spreads the channels of an image over blocks of pixels.
#ifndef CONVD_GRAPH_OPS_DEPTH_TO_SPACE_H_
#define CONVD_GRAPH_OPS_DEPTH_TO_SPACE_H_

#include "common/layer_rules.h"
#include "graph/operator.h"
#include "graph/ops/common_attributes.h"

namespace convd::op {

struct DepthToSpace {
  static constexpr std::string_view kType = "depth_to_space";

  Layout layout = Layout::kNchw;
  int64_t block = 0;
  // The channels are (channel, row, column), as in PyTorch's PixelShuffle, and
  // not (row, column, channel).
  bool channels_first = false;

  void Attributes(AttributeCodec& a) {
    a("layout", layout, kLayouts);
    a("block", block);
    a("channels_first", channels_first);
  }

  absl::Status Validate() const { return CheckList("block", {block}, 1, 1); }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    TensorType out = in[0];
    const int channels = ChannelAxis(layout, 4);
    const int64_t cells = block * block;
    if (out.rank() != 4 || (out.shape[channels].fixed() &&
                            out.shape[channels].value() % cells != 0)) {
      return Invalid("input.shape is ", ToString(out.shape), ", but block ",
                     block, " needs 4 axes and a multiple of ", cells,
                     " channels");
    }
    for (int axis = 1; axis < 4; ++axis) {
      Dim& size = out.shape[axis];
      size = axis == channels ? FloorDiv(size, cells) : size * block;
    }
    return out;
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    return query.StaysUnlessIn({1, 2, 3});
  }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    const Shape strides = BroadcastStrides(x[0]->shape(), 4);
    const int channels = ChannelAxis(layout, 4);
    const int rows = FirstSpatialAxis(layout);
    ForEachElement(y.shape(), [&](int64_t index, Shape place) {
      const int64_t cell =
          place[rows] % block * block + place[rows + 1] % block;
      place[rows] /= block;
      place[rows + 1] /= block;
      place[channels] = channels_first
                            ? place[channels] * block * block + cell
                            : cell * y.shape()[channels] + place[channels];
      y.Copy(index, *x[0], Dot(place, strides));
    });
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_DEPTH_TO_SPACE_H_
