// The operators that only move elements. Most just change a view.
#include <algorithm>

#include "engine/regions/lowerings.h"

namespace convd {

LazyTensor Lower(const op::Constant& constant, NodeBuilder& build) {
  return Upload(build.values(), constant.tensor.desc, build.node());
}

LazyTensor Lower(const op::DepthToSpace& shuffle, NodeBuilder& build) {
  const bool first = shuffle.layout == Layout::kNchw;
  LazyTensor x =
      first ? build.input(0) : Transposed(build.input(0), {0, 3, 1, 2});
  const int64_t block = shuffle.block;
  const int64_t channels = x.shape[1] / (block * block);
  const Order order =
      first && x.order().back() == 1 ? ChannelsLast(4) : RowMajor(4);
  // To batch, channel, height, row of the block, width, its column.
  Shape split = {x.shape[0], block, block, channels, x.shape[2], x.shape[3]};
  if (shuffle.channels_first) std::swap(split[1], split[3]);
  x = Transposed(build.Reshaped(x, split), shuffle.channels_first
                                               ? Order{0, 1, 4, 2, 5, 3}
                                               : Order{0, 3, 4, 1, 5, 2});
  LazyTensor y = build.Allocate(build.output(), order);
  const LazyTensor target = first ? y : Transposed(y, {0, 3, 1, 2});
  build.Write(x, build.Reshaped(target, x.shape).view());
  return y;
}

LazyTensor Lower(const op::Expand& /*expand*/, NodeBuilder& build) {
  return Expanded(build.input(0), build.output().shape);
}

LazyTensor Lower(const op::Reshape& /*reshape*/, NodeBuilder& build) {
  return build.Reshaped(build.input(0), build.output().shape);
}

LazyTensor Lower(const op::Slice& slice, NodeBuilder& build) {
  return Sliced(build.input(0), build.output().shape,
                slice.Maps(build.operands()));
}

std::vector<LazyTensor> Lower(const op::Split& split, NodeBuilder& build) {
  const LazyTensor x = build.Settled(build.input(0));
  const int axis = *ResolveAxis(split.axis, x.rank());
  std::vector<AxisMap> maps(x.rank());
  std::vector<LazyTensor> parts;
  for (size_t i = 0; i < split.sizes.size(); ++i) {
    parts.push_back(Sliced(x, build.output(i).shape, maps));
    maps[axis].offset += static_cast<double>(build.output(i).shape[axis]);
  }
  return parts;
}

LazyTensor Lower(const op::Transpose& transpose, NodeBuilder& build) {
  return Transposed(build.input(0), *transpose.Order());
}

}  // namespace convd
