// Running totals, and the reductions that `reduce` has not: products, and those
// of integers, which are exact.
#ifndef CONVD_ENGINE_ALGORITHMS_ACCUMULATE_ACCUMULATE_H_
#define CONVD_ENGINE_ALGORITHMS_ACCUMULATE_ACCUMULATE_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/algorithms/operator_parts/operator_kernel.h"
#include "engine/regions/builder.h"
#include "graph/ops/cumulative.h"

namespace convd {

struct AccumulateProblem {
  std::vector<View> from;  // Dense, as is `to`.
  View to;
  Rows rows;
  int64_t length = 1;
  op::Cumulative totals;   // Its axis is not used.
  bool only_last = false;  // It gives one total for each column: a reduction.

  Sample sample() const;
  Shape extents() const { return rows.extents(); }
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates AccumulateCandidates(const AccumulateProblem& problem,
                                const DeviceInfo& device);

// The node's output, in the shape of `x` with size 1 on `axes`. `x` is dense,
// in an order that has those axes next to one another.
LazyTensor ReduceExactly(NodeBuilder& build, const LazyTensor& x,
                         const std::vector<int>& axes, op::Function function);

LazyTensor Lower(const op::Cumulative& totals, NodeBuilder& build);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_ACCUMULATE_ACCUMULATE_H_
