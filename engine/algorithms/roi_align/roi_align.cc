#include "engine/algorithms/roi_align/roi_align.h"

#include <utility>

#include "engine/algorithms/operator_parts/operator_kernel.h"

namespace convd {

// The scale keeps each sample away from the jump at an image's edge.
Sample RoiAlignProblem::sample() const {
  const op::RoiAlign small{2, 3, 2, 0.9F};
  const TensorDesc x{.shape = {2, 1, 5, 7}};
  const TensorDesc corners{.shape = {11, 4}};
  const TensorDesc indices{DataType::kInt64, {11}};
  return {
      RoiAlignProblem{{DenseView(x), DenseView(corners), DenseView(indices)},
                      DenseView({.shape = {11, 1, 2, 3}}),
                      x.shape,
                      11,
                      small},
      small,
      {x, corners, indices}};
}

void RoiAlignProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  piece.TakeStrided(from[0],
                    {{0, images[0]}, box[1], {0, images[2]}, {0, images[3]}});
  piece.TakeDense(from[1], {{regions, box[0]}, {4}});
  piece.TakeDense(from[2], {{regions, box[0]}});
  piece.TakeDense(to, {{regions, box[0]},
                       {bins.output_height * bins.output_width},
                       {images[1], box[1]}});
  regions = box[0].count;
  images[1] = box[1].count;
}

Candidates RoiAlignCandidates(const RoiAlignProblem& p,
                              const DeviceInfo& device) {
  const op::RoiAlign& bins = p.bins;
  const int64_t down = bins.MostSamples(p.images[2], bins.output_height);
  const int64_t across = bins.MostSamples(p.images[3], bins.output_width);
  Dispatch dispatch = StartOperator(
      {"ops/elements.h", "ops/roi_align.kernel"},
      p.regions * bins.output_height * bins.output_width * p.images[1],
      down * across, device);
  dispatch.loop_iterations = down * (across + 2) + 64;
  for (int axis = 0; axis < 4; ++axis)
    dispatch.Int(CONVD_NUMBERED("STRIDE")[axis], p.from[0].strides[axis]);
  dispatch.Int("IMAGES", p.images[0])
      .Divisor("CHANNELS", p.images[1])
      .Int("HEIGHT", p.images[2])
      .Int("WIDTH", p.images[3])
      .Divisor("BINS_Y", bins.output_height)
      .Divisor("BINS_X", bins.output_width)
      .Int("MOST_Y", down)
      .Int("MOST_X", across)
      .Int("ADAPTS", bins.sampling_ratio == 0 ? 1 : 0)
      .Int("HALF_PIXEL", bins.half_pixel ? 1 : 0)
      .Int("TAKES_MAX", bins.takes_max ? 1 : 0)
      .Float("SCALE", bins.spatial_scale)
      .Int("SRC_AT", p.from[0].offset)
      .Int("SRC_TYPE", TypeCode(p.from[0].type))
      .Int("REGION_TYPE", TypeCode(p.from[1].type))
      .Int("IMAGE_TYPE", TypeCode(p.from[2].type))
      .Int("DST_TYPE", TypeCode(p.to.type))
      .Read("src", p.from[0].buffer)
      .Read("regions", p.from[1].buffer)
      .Read("images", p.from[2].buffer)
      .Write("dst", p.to.buffer);
  return OnlyCandidate(p.from, p.to, std::move(dispatch));
}

LazyTensor Lower(const op::RoiAlign& bins, NodeBuilder& build) {
  const LazyTensor x = build.Settled(build.input(0));
  const LazyTensor regions = build.Dense(build.input(1), RowMajor(2));
  const LazyTensor images = build.Dense(build.input(2), RowMajor(1));
  LazyTensor y = build.Allocate(build.output(), ChannelsLast(4));
  build.Add(RoiAlignProblem{{x.view(), regions.view(), images.view()},
                            y.view(),
                            x.shape,
                            y.shape[0],
                            bins});
  return y;
}

}  // namespace convd
