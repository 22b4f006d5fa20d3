// The outline of an ONNX file: its opset, its operators, and how its nodes
// connect. All of it is known before any tensor is read.
#ifndef CONVD_GRAPH_ONNX_STRUCTURE_H_
#define CONVD_GRAPH_ONNX_STRUCTURE_H_

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/onnx/onnx_node.h"
#include "onnx/onnx_pb.h"

namespace convd::importer {

// The version of ONNX's own operators.
absl::StatusOr<int64_t> OpsetOf(const onnx::ModelProto& model);

// Null for an operator that is not supported.
const Converter* FindConverter(const onnx::NodeProto& node);

// An error that names all the unsupported operators of a sorted graph.
absl::Status CheckOperators(const onnx::GraphProto& graph);

// The inputs that a request gives. Old files list initializers there too.
std::vector<const onnx::ValueInfoProto*> InputsOf(
    const onnx::GraphProto& graph);

// Puts each node after those that it reads, as some exporters do not. Nodes in
// a cycle go last, to be refused there.
void SortNodes(onnx::GraphProto& graph);

// Clears the nodes of a sorted graph on which no output depends.
void DropUnusedNodes(onnx::GraphProto& graph);

// How many times each name is read, by a node or as an output of the graph.
std::map<std::string_view, int> CountReads(const onnx::GraphProto& graph);

}  // namespace convd::importer

#endif  // CONVD_GRAPH_ONNX_STRUCTURE_H_
