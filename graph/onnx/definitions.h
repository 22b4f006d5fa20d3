// ONNX's own definitions of some operators as functions of others, from
// libonnx.
#ifndef CONVD_GRAPH_ONNX_DEFINITIONS_H_
#define CONVD_GRAPH_ONNX_DEFINITIONS_H_

#include "graph/onnx/onnx_node.h"
#include "onnx/onnx_pb.h"

namespace convd::importer {

// The function for a node, which has all its attributes' values. It holds the
// attributes' defaults, and the opset of its body.
absl::StatusOr<onnx::FunctionProto> DefinitionOf(const onnx::NodeProto& proto,
                                                 const OnnxNode& node);

}  // namespace convd::importer

#endif  // CONVD_GRAPH_ONNX_DEFINITIONS_H_
