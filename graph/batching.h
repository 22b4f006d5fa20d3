// Whether requests for a graph may run as one. An error's message says why not.
#ifndef CONVD_GRAPH_BATCHING_H_
#define CONVD_GRAPH_BATCHING_H_

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "graph/graph.h"

namespace convd {

// Whether each input declares the size 1 on its first axis. Each request must
// then have that, but several may still be joined.
bool IsForOneSample(const Graph& graph);

// Whether the inputs of a valid request may be joined with others along axis 0:
// the graph runs on any size there, it is that of every output too, and no
// sample influences another.
absl::Status CheckBatchable(const Graph& graph,
                            std::span<const TensorDesc> inputs);

// Whether `count` such requests in one batch each get what they would alone. A
// batchable graph may still single out some sizes, as x[:3] does.
absl::Status CheckJoinable(const Graph& graph,
                           std::span<const TensorDesc> inputs, int64_t count);

}  // namespace convd

#endif  // CONVD_GRAPH_BATCHING_H_
