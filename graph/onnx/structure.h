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

std::optional<int64_t> FindOpset(
    const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>&
        imports);
absl::StatusOr<int64_t> CheckOpset(int64_t version);

// Its operator, after its domain unless that is ONNX's own.
std::string TypeOf(const onnx::NodeProto& node);

// Its inputs, and what its branches read from around them.
std::vector<std::string_view> NamesReadBy(const onnx::NodeProto& node);

// With -1 for a size that is symbolic or not given.
Shape DeclaredShape(const onnx::ValueInfoProto& info);
// The same with its type, for a tensor that a device can hold.
absl::StatusOr<TensorDesc> DeclaredDesc(const onnx::ValueInfoProto& info);

// The inputs that a request gives. Old files list initializers there too.
std::vector<const onnx::ValueInfoProto*> InputsOf(
    const onnx::GraphProto& graph);

// Puts each node after those that it reads, as some exporters do not. Nodes in
// a cycle go last, to be refused there.
void SortNodes(onnx::GraphProto& graph);

// Has a NonZero of a sorted graph copy the result of an earlier one with the
// same input. PyTorch writes one for each tensor that a mask indexes.
void MergeNonZeros(onnx::GraphProto& graph);

// Clears the nodes of a sorted graph on which no output depends.
void DropUnusedNodes(onnx::GraphProto& graph);

// How many times each name is read, by a node or as an output of the graph.
std::map<std::string_view, int> CountReads(const onnx::GraphProto& graph);

}  // namespace convd::importer

#endif  // CONVD_GRAPH_ONNX_STRUCTURE_H_
