// From a graph to the API's message.
#ifndef CONVD_GRAPH_PROTO_WRITER_H_
#define CONVD_GRAPH_PROTO_WRITER_H_

#include "convd/v1/model.pb.h"
#include "graph/graph.h"

namespace convd {

// The message shares the constants' data. Inputs and outputs keep their names,
// which must differ. Any other value whose name is taken gets a suffix.
v1::Graph WriteGraph(const Graph& graph);

}  // namespace convd

#endif  // CONVD_GRAPH_PROTO_WRITER_H_
