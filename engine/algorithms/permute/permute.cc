#include "engine/algorithms/permute/permute.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/algorithms/operator_parts/operator_kernel.h"
#include "engine/algorithms/parts/weights.h"
#include "engine/plan/verify.h"
#include "graph/ops/transpose.h"

namespace convd {

Sample PermuteProblem::sample() const {
  const TensorDesc x{.shape = {9, 13, 7}};
  return {Of(x), op::Transpose{{0, 2, 1}}, {x}};
}

Candidates PermuteCandidates(const PermuteProblem& problem,
                             const DeviceInfo& device) {
  const Shape& shape = problem.stack.shape;
  const int64_t all_bytes = problem.stack.bytes();
  const int64_t matrix_bytes = all_bytes / shape[0];
  const int64_t piece_bytes =
      std::max<int64_t>(MaxBindingBytes(device) / matrix_bytes, 1) *
      matrix_bytes;
  Plan plan = StartPlan(problem.from, problem.to);
  for (int64_t offset = 0; offset < all_bytes; offset += piece_bytes) {
    const int64_t bytes = std::min(piece_bytes, all_bytes - offset);
    const BufferId from = plan.AddScratch(bytes);
    const BufferId to = plan.AddScratch(bytes);
    Dispatch kernel =
        PrepareDispatch({"prepare/transpose.kernel"}, CeilDiv(bytes, 4));
    kernel.Int("BYTES", bytes)
        .Int(
            "SIZE_SHIFT",
            std::countr_zero(static_cast<unsigned>(SizeOf(problem.stack.type))))
        .Divisor("FROM_ROWS", shape[1])
        .Divisor("FROM_COLUMNS", shape[2])
        .Read("src", from)
        .Write("dst", to);
    plan.steps.insert(plan.steps.end(),
                      {Copy{kInputBuffer, from, offset, 0, bytes}, kernel,
                       Copy{to, kOutputBuffer, 0, offset, bytes}});
  }
  return std::vector{std::move(plan)};
}

}  // namespace convd
