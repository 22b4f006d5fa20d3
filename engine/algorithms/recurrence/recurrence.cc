#include "engine/algorithms/recurrence/recurrence.h"

#include <utility>

#include "engine/algorithms/operator_parts/operator_kernel.h"

namespace convd {

// Three steps of an LSTM.
Sample RecurrenceProblem::sample() const {
  const TensorDesc gates{.shape = {3, 2, 20}};
  const TensorDesc weights{.shape = {6, 20}};
  const TensorDesc state{.shape = {2, 2, 5}};
  const TensorDesc y{.shape = {3, 2, 2, 5}};
  return {RecurrenceProblem{
              {DenseView(gates), DenseView(weights), DenseView(state)},
              DenseView(y),
              y.shape},
          op::Recurrence{},
          {gates, weights, state}};
}

void RecurrenceProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  const BoxAxis steps = {output[0]};
  const BoxAxis batch = {output[1], box[0]};
  const BoxAxis state = {2 * output[3]};
  piece.TakeDense(from[0], {steps, batch, {layer.gates() * output[3]}});
  piece.TakeDense(from[2], {batch, state});
  piece.TakeDense(to, {steps, batch, state});
  output[1] = box[0].count;
}

Candidates RecurrenceCandidates(const RecurrenceProblem& p,
                                const DeviceInfo& device) {
  const int64_t batch = p.output[1];
  const int64_t cells = p.output[3];
  Plan plan = StartPlan(p.from, p.to);
  for (int64_t step = 0; step < p.output[0]; ++step) {
    for (const int resets_only : {1, 0}) {
      if (resets_only != 0 &&
          p.layer.cell != op::Recurrence::Cell::kGruResetFirst)
        continue;
      Dispatch dispatch =
          StartOperator({"lib/activation.h", "ops/recurrence.kernel"},
                        batch * cells, cells, device);
      dispatch.loop_iterations = cells + 64;
      dispatch.Define("ACTIVATION", 0)
          .Define("DST_TYPE", TypeCode(DataType::kFloat32))
          .Int("CELL", static_cast<int>(p.layer.cell))
          .Int("GATES", p.layer.gates())
          .Int("BATCH", batch)
          .Divisor("CELLS", cells)
          .Int("RESETS_ONLY", resets_only)
          .Float("STEP_NUMBER", static_cast<float>(step))
          .Read("gates", p.from[0].buffer)
          .Read("weights", p.from[1].buffer)
          .Read("initial", p.from[2].buffer)
          .Write("dst", p.to.buffer);
      plan.steps.emplace_back(std::move(dispatch));
    }
  }
  return std::vector{std::move(plan)};
}

LazyTensor Lower(const op::Recurrence& layer, NodeBuilder& build) {
  RecurrenceProblem problem{.output = build.output().shape, .layer = layer};
  for (const size_t index : {0, 1, 2}) {
    const LazyTensor x = build.Cast(build.input(index), DataType::kFloat32);
    problem.from.push_back(build.Dense(x, RowMajor(x.rank())).view());
  }
  LazyTensor y = build.Allocate(build.output(), RowMajor(4));
  problem.to = y.view();
  build.Add(problem);
  return y;
}

}  // namespace convd
