// The steps of a recurrent layer, a launch each.
#ifndef CONVD_ENGINE_ALGORITHMS_RECURRENCE_RECURRENCE_H_
#define CONVD_ENGINE_ALGORITHMS_RECURRENCE_RECURRENCE_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/regions/builder.h"
#include "graph/ops/recurrence.h"

namespace convd {

struct RecurrenceProblem {
  std::vector<View> from;  // The operator's inputs. All are dense float32.
  View to;
  Shape output;
  op::Recurrence layer;

  Sample sample() const;
  Shape extents() const { return {output[1]}; }
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates RecurrenceCandidates(const RecurrenceProblem& problem,
                                const DeviceInfo& device);

LazyTensor Lower(const op::Recurrence& layer, NodeBuilder& build);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_RECURRENCE_RECURRENCE_H_
