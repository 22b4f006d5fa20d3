// Spreads the channels of an image over blocks of pixels, or those of a volume
// over cubes.
#ifndef CONVD_GRAPH_OPS_DEPTH_TO_SPACE_H_
#define CONVD_GRAPH_OPS_DEPTH_TO_SPACE_H_

#include "common/layer_rules.h"
#include "graph/operator.h"
#include "graph/ops/common_attributes.h"

namespace convd::op {

struct DepthToSpace {
  static constexpr std::string_view kType = "depth_to_space";
  static constexpr int64_t kMaxCube = 16;  // Each of its planes takes a launch.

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
    if (out.rank() != 4 && out.rank() != 5) {
      return Invalid("input.shape is ", ToString(out.shape), ", but block ",
                     block, " needs 4 axes, or 5 for a volume");
    }
    const int channels = ChannelAxis(layout, out.rank());
    if (out.rank() == 5 && block > kMaxCube) {
      return Invalid("block is ", block, ", but a volume's is at most ",
                     kMaxCube);
    }
    const int64_t cells = block * block * (out.rank() == 5 ? block : 1);
    if (out.shape[channels].fixed() &&
        out.shape[channels].value() % cells != 0) {
      return Invalid("input.shape is ", ToString(out.shape), ", but block ",
                     block, " needs a multiple of ", cells, " channels");
    }
    for (int axis = 1; axis < out.rank(); ++axis) {
      Dim& size = out.shape[axis];
      size = axis == channels ? FloorDiv(size, cells) : size * block;
    }
    return out;
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    return query.StaysUnlessIn(AxesFrom(1, query.rank() - 1));
  }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    const Shape strides = BroadcastStrides(x[0]->shape(), y.rank());
    const int channels = ChannelAxis(layout, y.rank());
    const int64_t cells = x[0]->shape()[channels] / y.shape()[channels];
    ForEachElement(y.shape(), [&](int64_t index, Shape place) {
      int64_t cell = 0;
      for (const int axis : AxesFrom(FirstSpatialAxis(layout), y.rank() - 2)) {
        cell = cell * block + place[axis] % block;
        place[axis] /= block;
      }
      place[channels] = channels_first
                            ? place[channels] * cells + cell
                            : cell * y.shape()[channels] + place[channels];
      y.Copy(index, *x[0], Dot(place, strides));
    });
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_DEPTH_TO_SPACE_H_
