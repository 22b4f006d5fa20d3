// The elementwise functions that a map has not: those of integers and bools,
// comparisons, Where and trigonometry. Each takes a pass of its own.
#ifndef CONVD_ENGINE_ALGORITHMS_SCALAR_SCALAR_H_
#define CONVD_ENGINE_ALGORITHMS_SCALAR_SCALAR_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/regions/builder.h"

namespace convd {

struct ScalarProblem {
  std::vector<View> from;
  View to;
  Shape shape;  // Of all the views.
  op::Function function = op::Function::kMultiply;

  Sample sample() const;
  Shape extents() const { return shape; }
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates ScalarCandidates(const ScalarProblem& problem,
                            const DeviceInfo& device);

// The output of the builder's node. The operands broadcast to its shape.
LazyTensor ApplyScalar(NodeBuilder& build, op::Function function,
                       const std::vector<LazyTensor>& operands);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_SCALAR_SCALAR_H_
