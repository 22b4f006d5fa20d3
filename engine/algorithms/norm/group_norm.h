// Group norm and instance norm in two passes over the tensor, with a small
// launch between them.
#ifndef CONVD_ENGINE_ALGORITHMS_NORM_GROUP_NORM_H_
#define CONVD_ENGINE_ALGORITHMS_NORM_GROUP_NORM_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/regions/builder.h"
#include "graph/ops/group_norm.h"

namespace convd {

struct GroupNormProblem {
  // [images][positions][channels], which is dense and of the type of `to`. Then
  // a scale and a shift from ParameterOf.
  std::vector<View> from;
  View to;
  int64_t images = 1;
  int64_t positions = 1;
  int64_t channels = 1;
  op::GroupNorm norm;
  Margins margins;  // Of `to`.

  Sample sample() const;
  Shape extents() const { return {images}; }
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates GroupNormCandidates(const GroupNormProblem& problem,
                               const DeviceInfo& device);

LazyTensor Lower(const op::GroupNorm& norm, NodeBuilder& build);
std::vector<Workload> KernelsOfGroupNorm(const Node& node);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_NORM_GROUP_NORM_H_
