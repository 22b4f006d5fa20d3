// How large a graph's constants are, and how much they magnify an error.
#ifndef CONVD_GRAPH_PASSES_MAGNITUDES_H_
#define CONVD_GRAPH_PASSES_MAGNITUDES_H_

#include <limits>
#include <map>
#include <optional>

#include "graph/graph.h"

namespace convd::pass {

inline constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// The extremes of the absolute values of a tensor's finite elements.
struct Magnitudes {
  double least = kUnbounded;
  double most = 0;
};

Magnitudes MagnitudesOf(DataType type, const absl::Cord& data);
// Nothing, unless `value` is a real constant.
std::optional<Magnitudes> MagnitudesOf(const Value* value);

// A value's *gain* is the largest product of constant factors on a way from it
// into the sums of the next layers, and at least 1. It is unbounded if the
// value reaches an output of the graph before a layer, or a step such as a norm
// or a comparison.
using Gains = std::map<const Value*, double>;
Gains FindGains(const Graph& graph);

}  // namespace convd::pass

#endif  // CONVD_GRAPH_PASSES_MAGNITUDES_H_
