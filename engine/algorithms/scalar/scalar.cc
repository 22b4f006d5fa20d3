#include "engine/algorithms/scalar/scalar.h"

#include <utility>

#include "engine/algorithms/operator_parts/operator_kernel.h"

namespace convd {

// Products of -1, 0 and 1, which carry into the high word.
Sample ScalarProblem::sample() const {
  const TensorDesc x{DataType::kInt64, {9, 13, 7}};
  return {ScalarProblem{{DenseView(x), DenseView(x)}, DenseView(x), x.shape},
          op::Elementwise{op::Function::kMultiply},
          {x, x}};
}

void ScalarProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  for (View& view : from) piece.TakeStrided(view, box);
  piece.TakeStrided(to, box);
  shape = ShapeOf(box);
}

Candidates ScalarCandidates(const ScalarProblem& p, const DeviceInfo& device) {
  constexpr int64_t kMostLoops = 4 * 192;  // A division and a power a lane.
  std::vector<View> views = {p.to};
  views.insert(views.end(), p.from.begin(), p.from.end());
  views.resize(4, views[1]);
  Shape grid = Collapse(p.shape, views);
  const int64_t inner = std::exchange(grid[0], CeilDiv(grid[0], 4));
  Dispatch dispatch = StartOperator(
      {"lib/activation.h", "ops/strided.h", "ops/elements.h",
       "ops/arithmetic.h", "ops/trigonometry.h", "ops/scalar.kernel"},
      TensorDesc{.shape = grid}.elements(), 2 * std::ssize(p.from), device);
  dispatch.loop_iterations += kMostLoops;
  dispatch.Define("ACTIVATION", 0)
      .Int("OP", static_cast<int>(p.function))
      .Int("COMPARES", RowOf(p.function, op::kFunctions).gives_bool ? 1 : 0);
  RETURN_IF_ERROR(AddGrid(dispatch, grid, inner, views));
  return OnlyCandidate(p.from, p.to, std::move(dispatch));
}

LazyTensor ApplyScalar(NodeBuilder& build, op::Function function,
                       const std::vector<LazyTensor>& operands) {
  ScalarProblem problem{.shape = build.output().shape, .function = function};
  LazyTensor all{.shape = problem.shape};
  for (const LazyTensor& operand : operands) {
    problem.from.push_back(
        Expanded(build.Settled(operand), problem.shape).view());
  }
  all.sources = problem.from;
  LazyTensor y = build.Allocate(build.output(), all.order());
  problem.to = y.view();
  build.Add(problem);
  return y;
}

}  // namespace convd
