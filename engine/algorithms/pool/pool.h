// The largest or the mean of each window, and the operators built on that.
#ifndef CONVD_ENGINE_ALGORITHMS_POOL_POOL_H_
#define CONVD_ENGINE_ALGORITHMS_POOL_POOL_H_

#include <vector>

#include "engine/algorithms/operator_parts/operator_kernel.h"
#include "engine/regions/builder.h"
#include "graph/ops/local_response_norm.h"
#include "graph/ops/pool.h"

namespace convd {

struct PoolProblem {
  std::vector<View> from;  // One, which is dense, as is `to`.
  View to;
  Rows rows;
  bool average = false;
  bool counts_padding = false;
  Dims input = kOnes;
  Dims output = kOnes;
  Dims window = kOnes;
  Dims stride = kOnes;
  Dims dilation = kOnes;
  Dims pad = {};
  Dims padded_end = kOnes;  // Where the padding after the input ends.

  Sample sample() const;
  Shape extents() const {
    return {rows.outer, rows.inner, output[kDepth], output[kHeight],
            output[kWidth]};
  }
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates PoolCandidates(const PoolProblem& problem, const DeviceInfo& device);

LazyTensor Lower(const op::Pool& pool, NodeBuilder& build);
LazyTensor Lower(const op::LocalResponseNorm& norm, NodeBuilder& build);

// A pool of all of space is a reduction.
std::vector<Workload> KernelsOfPool(const Node& node);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_POOL_POOL_H_
