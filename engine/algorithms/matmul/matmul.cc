#include "engine/algorithms/matmul/matmul.h"

#include <array>
#include <utility>

#include "common/status_macros.h"
#include "engine/algorithms/operator_parts/operator_kernel.h"

namespace convd {

Sample MatMulProblem::sample() const {
  const TensorDesc a{.shape = {9, 6, 13}};
  const TensorDesc b{.shape = {9, 13, 7}};
  const TensorDesc y{.shape = {9, 6, 7}};
  return {
      MatMulProblem{{DenseView(a), DenseView(b)}, DenseView(y), y.shape, 13},
      op::MatMul{},
      {a, b}};
}

Candidates MatMulCandidates(const MatMulProblem& problem,
                            const DeviceInfo& device) {
  const size_t stack = problem.shape.size() - 2;
  const int64_t rows = problem.shape[stack];
  const int64_t columns = problem.shape[stack + 1];
  const View& a = problem.from[0];
  const View& b = problem.from[1];
  // Along the columns, then the rows.
  const std::array<Shape, 3> strides = {
      Shape{problem.to.strides[stack + 1], problem.to.strides[stack]},
      Shape{0, a.strides[stack]}, Shape{b.strides[stack + 1], 0}};
  std::array views = {problem.to, a, b};
  Shape grid =
      Collapse({problem.shape.begin(), problem.shape.end() - 2}, views);
  grid.insert(grid.begin(), {CeilDiv(columns, 4), CeilDiv(rows, 4)});
  for (size_t i = 0; i < views.size(); ++i) {
    views[i].strides.insert(views[i].strides.begin(), strides[i].begin(),
                            strides[i].end());
  }
  Dispatch dispatch = StartOperator({"ops/strided.h", "ops/matmul.kernel"},
                                    TensorDesc{.shape = grid}.elements(),
                                    2 * problem.depth, device);
  dispatch.loop_iterations = problem.depth * (2 * kLaneLoops + 2) + 64;
  dispatch.Int("ROWS", rows)
      .Int("DEPTH", problem.depth)
      .Int("A_STEP", a.strides[stack + 1])
      .Int("B_STEP", b.strides[stack]);
  RETURN_IF_ERROR(AddGrid(dispatch, grid, columns, views));
  return OnlyCandidate(problem.from, problem.to, std::move(dispatch));
}

LazyTensor Lower(const op::MatMul& /*product*/, NodeBuilder& build) {
  const LazyTensor a = build.Settled(build.input(0));
  LazyTensor b = build.Settled(build.input(1));
  Shape shape = build.output().shape;
  if (b.shape.size() == 1) {
    b = build.Reshaped(b, {b.shape[0], 1});
    shape.push_back(1);
  }
  if (a.shape.size() == 1) shape.insert(shape.end() - 1, 1);
  const int64_t depth = a.shape.back();
  const auto with_depth_at = [&](const LazyTensor& operand, int from_end) {
    Shape sizes = shape;
    sizes[sizes.size() - from_end] = depth;
    return Expanded(operand, sizes).view();
  };
  const LazyTensor y =
      build.Allocate({build.output().type, shape}, RowMajor(shape.size()));
  build.Add(MatMulProblem{
      {with_depth_at(a, 1), with_depth_at(b, 2)}, y.view(), shape, depth});
  return build.Reshaped(y, build.output().shape);
}

}  // namespace convd
