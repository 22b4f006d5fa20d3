// The constant tensors of a graph's message.
#ifndef CONVD_GRAPH_PROTO_CONSTANTS_H_
#define CONVD_GRAPH_PROTO_CONSTANTS_H_

#include <string>
#include <vector>

#include "absl/strings/cord.h"
#include "common/layer.h"
#include "convd/v1/model.pb.h"

namespace convd {

struct ConstantField {
  int node = 0;
  Slot slot = Slot::kWeights;
  std::string name;  // For messages: "nodes[3]: bias".
  v1::Tensor* tensor = nullptr;
};

// Node by node, and then in the order of their fields. Uploads and model files
// rely on this order.
std::vector<ConstantField> ConstantsOf(v1::Graph& graph);

// Moves the constants' data out of the graph, or into it, in that order.
std::vector<absl::Cord> TakeData(v1::Graph& graph);
void PutData(std::vector<absl::Cord> data, v1::Graph& graph);

}  // namespace convd

#endif  // CONVD_GRAPH_PROTO_CONSTANTS_H_
