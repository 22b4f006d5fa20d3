#include "engine/algorithms/grid_sample/grid_sample.h"

#include <cmath>
#include <utility>

#include "engine/algorithms/operator_parts/operator_kernel.h"

namespace convd {

// With one channel, the output's layout makes no difference.
Sample GridSampleProblem::sample() const {
  const TensorDesc x{.shape = {3, 1, 5, 7}};
  const TensorDesc grid{.shape = {3, 9, 6, 2}};
  return {GridSampleProblem{{DenseView(x), DenseView(grid)},
                            DenseView({.shape = {3, 1, 9, 6}}),
                            x.shape,
                            54},
          op::GridSample{},
          {x, grid}};
}

void GridSampleProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  std::vector<Range> read = {box[0], box[2]};
  for (size_t axis = 2; axis < images.size(); ++axis)
    read.push_back({0, images[axis]});
  piece.TakeStrided(from[0], read);
  piece.TakeDense(
      from[1],
      {{images[0], box[0]}, {positions, box[1]}, {std::ssize(images) - 2}});
  piece.TakeDense(
      to, {{images[0], box[0]}, {positions, box[1]}, {images[1], box[2]}});
  images = ShapeOf(read);
  positions = box[1].count;
}

Candidates GridSampleCandidates(const GridSampleProblem& p,
                                const DeviceInfo& device) {
  const View& images = p.from[0];
  const int axes = static_cast<int>(p.images.size()) - 2;
  const int64_t quads = CeilDiv(p.images[1], 4);
  const auto all_taps = static_cast<int64_t>(std::pow(p.modes.taps(), axes));
  Dispatch dispatch =
      StartOperator({"ops/grid_sample.kernel"},
                    p.images[0] * p.positions * quads, 2 * all_taps, device);
  bool wide = images.strides[1] == 1 && p.images[1] % 4 == 0 &&
              images.offset % 4 == 0 && images.strides[0] % 4 == 0;
  for (int i = 0; i < 3; ++i) {  // Innermost first.
    const int64_t stride = i < axes ? images.strides[axes + 1 - i] : 0;
    wide = wide && stride % 4 == 0;
    dispatch
        .Int(CONVD_NUMBERED("SIZE")[i], i < axes ? p.images[axes + 1 - i] : 1)
        .Int(CONVD_NUMBERED("STRIDE")[i], stride);
  }
  using Padding = op::GridSample::Padding;
  dispatch.Int("AXES", axes)
      .Int("CHANNELS", p.images[1])
      .Divisor("QUADS", quads)
      .Divisor("POSITIONS", p.positions)
      .Int("REACH", op::ReachOf(p.modes.mode))
      .Divisor("TAPS", p.modes.taps())
      .Int("ALL_TAPS", all_taps)
      .Int("ZEROS", p.modes.padding_mode == Padding::kZeros ? 1 : 0)
      .Int("REFLECTS", p.modes.padding_mode == Padding::kReflection ? 1 : 0)
      .Int("ALIGNED", p.modes.align_corners ? 1 : 0)
      .Float("CUBIC", op::kUsualCubicCoefficient)
      .Int("SRC_AT", images.offset)
      .Int("IMAGE_STRIDE", images.strides[0])
      .Int("CHANNEL_STRIDE", images.strides[1])
      .Int("SRC_WIDE", wide ? 1 : 0)
      .Int("SRC_TYPE", TypeCode(images.type))
      .Int("GRID_TYPE", TypeCode(p.from[1].type))
      .Int("DST_TYPE", TypeCode(p.to.type))
      .Read("src", images.buffer)
      .Read("grid", p.from[1].buffer)
      .Write("dst", p.to.buffer);
  return OnlyCandidate(p.from, p.to, std::move(dispatch));
}

LazyTensor Lower(const op::GridSample& modes, NodeBuilder& build) {
  const LazyTensor x = build.Settled(build.input(0));
  const LazyTensor grid = build.Dense(build.input(1), RowMajor(x.rank()));
  LazyTensor y = build.Allocate(build.output(), ChannelsLast(x.rank()));
  build.Add(
      GridSampleProblem{{x.view(), grid.view()},
                        y.view(),
                        x.shape,
                        build.output().elements() / (x.shape[0] * x.shape[1]),
                        modes});
  return y;
}

}  // namespace convd
