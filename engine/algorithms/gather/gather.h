// Reads the elements that a tensor of indices picks.
#ifndef CONVD_ENGINE_ALGORITHMS_GATHER_GATHER_H_
#define CONVD_ENGINE_ALGORITHMS_GATHER_GATHER_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/regions/builder.h"
#include "graph/ops/gather.h"

namespace convd {

struct GatherProblem {
  // The data and the indices, with any strides along their own axes.
  std::vector<View> from;
  View to;
  Shape data;  // The shape.
  op::Indexing indexing;

  Sample sample() const;
  Shape extents() const { return ToShape(indexing.shape()); }
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates GatherCandidates(const GatherProblem& problem,
                            const DeviceInfo& device);

// With `addresses`, it writes where each element lies in the data, or -1.
absl::StatusOr<Dispatch> GatherStep(const GatherProblem& problem,
                                    bool addresses, const DeviceInfo& device);

// Shrinks `indexing` and its indices to a box of the picked elements. Returns
// the box of the data that those may lie in.
std::vector<Range> CutIndexing(op::Indexing& indexing, const Shape& data,
                               const std::vector<Range>& box, View& indices,
                               Piece& piece);

LazyTensor Lower(const op::Gather& gather, NodeBuilder& build);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_GATHER_GATHER_H_
