// A squeeze-and-excite block in two launches, each one pass over the tensor.
//
// The first layer is linear in the tensor, so each work group of the first
// launch multiplies its own sums by its own rows of that layer's matrix. A work
// group of the second adds up those parts, and computes only the gates that it
// applies.
#ifndef CONVD_ENGINE_ALGORITHMS_SQUEEZE_EXCITE_SQUEEZE_EXCITE_H_
#define CONVD_ENGINE_ALGORITHMS_SQUEEZE_EXCITE_SQUEEZE_EXCITE_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/regions/builder.h"
#include "graph/ops/squeeze_excite.h"

namespace convd {

struct SqueezeExciteProblem {
  // [images][positions][channels], of the type of `to`, and the two float32
  // matrices. All are dense.
  std::vector<View> from;
  View to;
  int64_t images = 1;
  int64_t positions = 1;
  int64_t channels = 1;
  int64_t hidden = 1;
  op::SqueezeExcite block;

  Sample sample() const;
  Shape extents() const { return {images}; }
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates SqueezeExciteCandidates(const SqueezeExciteProblem& problem,
                                   const DeviceInfo& device);

LazyTensor Lower(const op::SqueezeExcite& block, NodeBuilder& build);
std::vector<Workload> KernelsOfSqueezeExcite(const Node& node);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_SQUEEZE_EXCITE_SQUEEZE_EXCITE_H_
