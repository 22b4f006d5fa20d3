// The greedy pass of non-maximum suppression. For each block of boxes, one
// launch finds all their overlaps side by side, and one goes through them in
// order.
#ifndef CONVD_ENGINE_ALGORITHMS_SUPPRESS_BOXES_SUPPRESS_BOXES_H_
#define CONVD_ENGINE_ALGORITHMS_SUPPRESS_BOXES_SUPPRESS_BOXES_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/regions/builder.h"
#include "graph/ops/suppress_boxes.h"

namespace convd {

struct SuppressBoxesProblem {
  // The boxes, and which are eligible. They are dense and row-major, as is
  // `to`.
  std::vector<View> from;
  View to;
  int64_t rows = 1;
  int64_t length = 1;
  int64_t most_kept = 1;
  float threshold = 0;
  int64_t block = 512;  // A multiple of 128.

  Sample sample() const;
  Shape extents() const { return {rows}; }
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates SuppressBoxesCandidates(const SuppressBoxesProblem& problem,
                                   const DeviceInfo& device);

LazyTensor Lower(const op::SuppressBoxes& suppress, NodeBuilder& build);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_SUPPRESS_BOXES_SUPPRESS_BOXES_H_
