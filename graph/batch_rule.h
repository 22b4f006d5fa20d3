// The question that each operator answers so that requests can be joined: where
// do the samples of one input end up in an output?
#ifndef CONVD_GRAPH_BATCH_RULE_H_
#define CONVD_GRAPH_BATCH_RULE_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "graph/operands.h"

namespace convd {

// Where a value holds the samples: `axis` is laid out as [outer][sample][rest].
struct BatchAxis {
  int axis = 0;
  int64_t outer = 1;

  bool operator==(const BatchAxis&) const = default;
};

// Nothing, if the operator mixes or reorders the samples.
using BatchAnswer = std::optional<BatchAxis>;

// All its sizes are fixed, and the operator's shape rule has accepted them.
struct BatchQuery {
  const Operands& in;
  size_t input = 0;  // The one that is asked about.
  BatchAxis from;    // Where that input has the samples.
  Shape output;
  int growing_axis = 0;  // The axis of the output that grows with the batch.
  int64_t batch = 1;

  int rank() const { return in[input].rank(); }

  // The samples' axis becomes `axis`, cell for cell.
  BatchAnswer MovesTo(int64_t axis) const {
    if (axis != growing_axis || !in[input].shape[from.axis].Is(output[axis])) {
      return std::nullopt;
    }
    return BatchAxis{growing_axis, from.outer};
  }
  BatchAnswer Stays() const { return MovesTo(from.axis); }
  // For an operator that combines the cells along `axes`.
  BatchAnswer StaysUnlessIn(const std::vector<int>& axes) const {
    return std::ranges::count(axes, from.axis) == 0 ? Stays() : std::nullopt;
  }
  // For an operator that lines up the last axes of its inputs.
  BatchAnswer Broadcasts() const {
    return MovesTo(from.axis + std::ssize(output) - rank());
  }
};

}  // namespace convd

#endif  // CONVD_GRAPH_BATCH_RULE_H_
