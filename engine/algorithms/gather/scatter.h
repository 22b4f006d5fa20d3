// Writes updates where a tensor of indices says. It sorts them by their
// targets, so several updates of one element give the same result in every run.
#ifndef CONVD_ENGINE_ALGORITHMS_GATHER_SCATTER_H_
#define CONVD_ENGINE_ALGORITHMS_GATHER_SCATTER_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/regions/builder.h"
#include "graph/ops/scatter.h"

namespace convd {

struct ScatterProblem {
  // The data, the indices and the updates. All but the indices are dense and
  // row-major, as is `to`, which has the data's type.
  std::vector<View> from;
  View to;
  Shape data;  // The shape.
  op::Indexing indexing;
  op::Scatter::Combine reduction;

  Sample sample() const;
  Shape extents() const;
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates ScatterCandidates(const ScatterProblem& problem,
                             const DeviceInfo& device);

LazyTensor Lower(const op::Scatter& scatter, NodeBuilder& build);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_GATHER_SCATTER_H_
