#include "engine/algorithms/filter/combine.h"

#include <utility>

#include "engine/algorithms/filter/real.h"
#include "engine/algorithms/operator_parts/operator_kernel.h"
#include "graph/ops/elementwise.h"

namespace convd {

Sample CombineProblem::sample() const {
  const TensorDesc x{from.empty() ? DataType::kFloat32 : from[0].type,
                     {9, 13, 7}};
  return {
      CombineProblem{
          {DenseView(x), DenseView(x)}, DenseView(x), x.shape, Form::kProduct},
      op::Elementwise{op::Function::kMultiply},
      {x, x}};
}

Candidates CombineCandidates(const CombineProblem& p,
                             const DeviceInfo& device) {
  using Form = CombineProblem::Form;
  std::vector<View> views = {p.to, p.from[0], p.from[1]};
  Shape grid = Collapse(p.shape, views);
  const int64_t inner = std::exchange(grid[0], CeilDiv(grid[0], 4));
  Dispatch dispatch =
      StartOperator({"ops/strided.h", "filter/real.h", "filter/convert.h",
                     "filter/combine.kernel"},
                    TensorDesc{.shape = grid}.elements(), 2, device);
  RETURN_IF_ERROR(DefineReal(dispatch, p.from[0].type, device));
  dispatch.Define("SUM", static_cast<int>(Form::kSum))
      .Define("QUOTIENT", static_cast<int>(Form::kQuotient))
      .Define("ONE_HALF", static_cast<int>(Form::kOneHalf))
      .Define("RATIO", static_cast<int>(Form::kRatio))
      .Define("PRODUCT", static_cast<int>(Form::kProduct))
      .Int("FORM", static_cast<int>(p.form))
      .Int("SECOND", p.second)
      .Int("ADDS", p.adds ? 1 : 0)
      .Int("WHOLE", p.whole ? 1 : 0)
      .Int("TO_BOOL", p.to.type == DataType::kBool ? 1 : 0);
  RETURN_IF_ERROR(AddGrid(dispatch, grid, inner, views));
  return OnlyCandidate(p.from, p.to, std::move(dispatch));
}

}  // namespace convd
