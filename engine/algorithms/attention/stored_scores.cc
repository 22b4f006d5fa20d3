// Attention as two matrix products, with the scores in memory between them.
#include <algorithm>
#include <utility>

#include "common/status_macros.h"
#include "engine/algorithms/attention/attention.h"
#include "engine/algorithms/matmul/matmul.h"
#include "engine/algorithms/norm/row_norm.h"
#include "engine/algorithms/operator_parts/operator_kernel.h"

namespace convd {
namespace {

// Appends the best plan of a problem whose views name the buffers of `plan`.
template <OperatorProblem T>
absl::Status Append(Plan& plan, const T& problem, auto candidates,
                    const DeviceInfo& device) {
  ASSIGN_OR_RETURN(const std::vector<Plan> plans,
                   candidates(*Workload(problem).As<T>(), device));
  std::vector<BufferId> more;
  for (size_t i = 1; i < problem.from.size(); ++i)
    more.push_back(problem.from[i].buffer);
  plan.Splice(std::ranges::min(plans, {}, &Plan::estimated_us),
              problem.from[0].buffer, problem.to.buffer, more);
  return absl::OkStatus();
}

}  // namespace

Candidates StoredScoresCandidates(const AttentionProblem& p,
                                  const DeviceInfo& device) {
  if (static_cast<double>(p.heads() * p.queries) * static_cast<double>(p.keys) >
      kMaxTensorElements) {
    return absl::ResourceExhaustedError("the scores are too many to be stored");
  }
  const auto stacked = [&](int64_t rows, int64_t columns) {
    Shape shape = p.stack;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  Plan plan = StartPlan(p.from, p.to);
  plan.universal = false;
  const Shape shape = stacked(p.queries, p.keys);
  const auto new_scores = [&] {
    View view = DenseView({.shape = shape});
    view.buffer = plan.AddScratch(view.buffer_bytes);
    return view;
  };
  View turned = p.from[1];
  std::swap(turned.strides[p.stack.size()], turned.strides.back());
  const View products = new_scores();
  RETURN_IF_ERROR(
      Append(plan, MatMulProblem{{p.from[0], turned}, products, shape, p.depth},
             TiledMatMulCandidates, device));
  MapProblem scores{
      {products}, new_scores(), shape, {MapStep::Linear(p.scale, 0)}};
  if (p.biased()) {
    scores.from.push_back(p.from[3]);
    scores.steps.emplace_back(MapStep::Of(op::Function::kAdd)).with = 1;
  }
  RETURN_IF_ERROR(Append(plan, scores, MapCandidates, device));
  const RowNormProblem softmax{{scores.to},
                               new_scores(),
                               p.heads() * p.queries,
                               p.keys,
                               RowNormProblem::Mode::kSoftmax};
  RETURN_IF_ERROR(Append(plan, softmax, RowNormCandidates, device));
  RETURN_IF_ERROR(Append(
      plan,
      MatMulProblem{
          {softmax.to, p.from[2]}, p.to, stacked(p.queries, p.width), p.keys},
      TiledMatMulCandidates, device));
  return std::vector{std::move(plan)};
}

}  // namespace convd
