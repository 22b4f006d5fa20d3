// The operators that only move elements. Most just change a view.
#include <algorithm>
#include <utility>

#include "engine/regions/lowerings.h"

namespace convd {

LazyTensor Lower(const op::Constant& constant, NodeBuilder& build) {
  return Upload(build.values(), constant.tensor.desc, build.node());
}

LazyTensor Lower(const op::DepthToSpace& shuffle, NodeBuilder& build) {
  const bool first = shuffle.layout == Layout::kNchw;
  const LazyTensor& input = build.input(0);
  const int rank = input.rank();
  const int channels = op::ChannelAxis(shuffle.layout, rank);
  LazyTensor y = build.Result(
      first && input.order().back() == 1 ? ChannelsLast(rank) : RowMajor(rank));
  // Both are seen with the input's channel axis split into the cells of a block
  // and the output's channels.
  Shape shape = input.shape;
  View to = y.view();
  shape[channels] = y.shape[channels];
  Shape cell_strides;
  for (const int axis :
       AxesFrom(op::FirstSpatialAxis(shuffle.layout), rank - 2)) {
    cell_strides.push_back(to.strides[axis]);
    to.strides[axis] *= shuffle.block;
  }
  const int cells = channels + (shuffle.channels_first ? 1 : 0);
  shape.insert(shape.begin() + cells, cell_strides.size(), shuffle.block);
  to.strides.insert(to.strides.begin() + cells, cell_strides.begin(),
                    cell_strides.end());
  const LazyTensor x = build.Reshaped(input, shape);
  // A map has too few axes for a whole cube, so it takes a plane at a time.
  const int64_t planes = rank == 5 ? std::exchange(shape[cells], 1) : 1;
  std::vector<AxisMap> maps(shape.size());
  for (int64_t plane = 0; plane < planes; ++plane) {
    maps[cells].offset = static_cast<double>(plane);
    build.Write(Sliced(x, shape, maps), to);
    to.offset += to.strides[cells];
  }
  return y;
}

LazyTensor Lower(const op::Expand& /*expand*/, NodeBuilder& build) {
  return Expanded(build.input(0), build.output().shape);
}

LazyTensor Lower(const op::Select& select, NodeBuilder& build) {
  return build.Cast(build.input(select.ChosenInput(build.operands())),
                    build.output().type);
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

}  // namespace convd
