// Stacks of matrix products, of two computed operands.
#ifndef CONVD_ENGINE_ALGORITHMS_MATMUL_MATMUL_H_
#define CONVD_ENGINE_ALGORITHMS_MATMUL_MATMUL_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/regions/builder.h"
#include "graph/ops/mat_mul.h"

namespace convd {

// Each view has the stack's axes, and then two of its own.
struct MatMulProblem {
  std::vector<View> from;  // [rows][depth] and [depth][columns].
  View to;
  Shape shape;  // Of `to`.
  int64_t depth = 1;

  Sample sample() const;
  Shape extents() const { return shape; }
  void Cut(const std::vector<Range>& box, Piece& piece);
};

// For small matrices, and for every type with one kernel.
Candidates MatMulCandidates(const MatMulProblem& problem,
                            const DeviceInfo& device);

Candidates TiledMatMulCandidates(const MatMulProblem& problem,
                                 const DeviceInfo& device);
Candidates TensorCoreMatMulCandidates(const MatMulProblem& problem,
                                      const DeviceInfo& device);

LazyTensor Lower(const op::MatMul& product, NodeBuilder& build);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_MATMUL_MATMUL_H_
