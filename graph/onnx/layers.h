// What the converters of layers share with those that are built on layers.
#ifndef CONVD_GRAPH_ONNX_LAYERS_H_
#define CONVD_GRAPH_ONNX_LAYERS_H_

#include "graph/onnx/onnx_node.h"
#include "graph/ops/layer.h"

namespace convd::importer {

enum class AutoPad : uint8_t { kNotSet, kSameUpper, kSameLower, kValid };
AutoPad AutoPadOf(const OnnxNode& n);

// With the node's window and groups.
op::Layer StartConvolution(const OnnxNode& n, const Tensor& weights);
// `weights` are [out, in].
op::Layer StartDense(const OnnxNode& n, const Tensor& weights);
// Applies a fully connected layer along the last axis.
Tensor OnRows(GraphBuilder& g, const op::Layer& dense, const Tensor& x);
// As numpy.matmul. It is a layer where `b` is a constant matrix.
Tensor MatrixProduct(const OnnxNode& n, const Tensor& a, const Tensor& b);

}  // namespace convd::importer

#endif  // CONVD_GRAPH_ONNX_LAYERS_H_
