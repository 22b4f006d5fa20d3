#include "engine/algorithms/gather/gather.h"

#include <utility>

#include "engine/algorithms/operator_parts/operator_kernel.h"

namespace convd {

using op::Indexing;

// Rows of a table, by pairs of coordinates.
Sample GatherProblem::sample() const {
  const TensorDesc x{.shape = {3, 5, 7}};
  const TensorDesc indices{DataType::kInt64, {41, 2}};
  return {GatherProblem{
              {DenseView(x), DenseView(indices)},
              DenseView({.shape = {41, 7}}),
              x.shape,
              {{{.size = 41, .indices = 0}, {.size = 7, .data = 2}}, 0, 2}},
          op::Gather{op::IndexForm::kTuples},
          {x, indices}};
}

std::vector<Range> CutIndexing(Indexing& indexing, const Shape& data,
                               const std::vector<Range>& box, View& indices,
                               Piece& piece) {
  std::vector<Range> of_data;
  for (const int64_t size : data) of_data.push_back({0, size});
  std::vector<Range> of_indices(indices.strides.size());
  if (indexing.coordinates > 1) of_indices.back().count = indexing.coordinates;
  for (size_t i = 0; i < box.size(); ++i) {
    Indexing::Axis& axis = indexing.axes[i];
    axis.size = box[i].count;
    if (axis.data != Indexing::kNone) of_data[axis.data] = box[i];
    if (axis.indices != Indexing::kNone) of_indices[axis.indices] = box[i];
  }
  piece.TakeStrided(indices, of_indices);
  return of_data;
}

void GatherProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  const std::vector<Range> read =
      CutIndexing(indexing, data, box, from[1], piece);
  piece.TakeStrided(from[0], read);
  piece.TakeStrided(to, box);
  data = ShapeOf(read);
}

absl::StatusOr<Dispatch> GatherStep(const GatherProblem& p, bool addresses,
                                    const DeviceInfo& device) {
  const Indexing& indexing = p.indexing;
  std::vector<View> views = {p.to, p.from[0], p.from[1]};
  views[1].strides = indexing.Along(&Indexing::Axis::data, p.from[0].strides);
  views[2].strides =
      indexing.Along(&Indexing::Axis::indices, p.from[1].strides);
  Shape grid = Collapse(ToShape(indexing.shape()), views);
  const int64_t inner = std::exchange(grid[0], CeilDiv(grid[0], 4));
  Dispatch dispatch = StartOperator(
      {"ops/strided.h", "ops/elements.h", "ops/gather.kernel"},
      TensorDesc{.shape = grid}.elements(), 1 + indexing.coordinates, device);
  dispatch.Int("ADDRESSES", addresses ? 1 : 0)
      .Int("COORDINATES", indexing.coordinates)
      .Int("TUPLE", indexing.coordinates > 1 ? p.from[1].strides.back() : 0);
  for (int i = 0; i < Indexing::kMostCoordinates; ++i) {
    const int axis = indexing.first + std::min(i, indexing.coordinates - 1);
    dispatch.Int(CONVD_NUMBERED("CELLS")[i], p.data[axis])
        .Int(CONVD_NUMBERED("PITCH")[i], p.from[0].strides[axis]);
  }
  RETURN_IF_ERROR(AddGrid(dispatch, grid, inner, views));
  return dispatch;
}

Candidates GatherCandidates(const GatherProblem& p, const DeviceInfo& device) {
  ASSIGN_OR_RETURN(Dispatch step, GatherStep(p, false, device));
  return OnlyCandidate(p.from, p.to, std::move(step));
}

LazyTensor Lower(const op::Gather& gather, NodeBuilder& build) {
  const LazyTensor x = build.Settled(build.input(0));
  const LazyTensor indices = build.Settled(build.input(1));
  LazyTensor y =
      build.Allocate(build.output(), RowMajor(build.output().shape.size()));
  build.Add(
      GatherProblem{{x.view(), indices.view()},
                    y.view(),
                    x.shape,
                    *Indexing::Of(gather.form, gather.axis, build.operands())});
  return y;
}

}  // namespace convd
