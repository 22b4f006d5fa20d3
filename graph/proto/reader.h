// From the API's message to a graph. Requests, model files and the engine all
// come this way.
#ifndef CONVD_GRAPH_PROTO_READER_H_
#define CONVD_GRAPH_PROTO_READER_H_

#include "absl/status/statusor.h"
#include "convd/v1/model.pb.h"
#include "graph/graph.h"

namespace convd {

// Checks all that must hold for every shape, but not the constants' data, which
// the graph shares with the message. Each node's id is its index.
absl::StatusOr<Graph> ReadGraph(const v1::Graph& message);

}  // namespace convd

#endif  // CONVD_GRAPH_PROTO_READER_H_
