// What the converters of layers and pools need of those that move the cells of
// windows.
#ifndef CONVD_GRAPH_ONNX_WINDOWS_H_
#define CONVD_GRAPH_ONNX_WINDOWS_H_

#include "graph/onnx/onnx_node.h"
#include "graph/ops/pool.h"

namespace convd::importer {

// A Conv or a ConvTranspose without its bias, for weights that no layer can
// prepare since a request computes them. It stores the cells of every window.
Tensor ConvolveByProduct(const OnnxNode& n);

// MaxPool's second output. `maxima` is its first.
Tensor IndicesOfMaxima(const OnnxNode& n, const op::Pool& pool,
                       const Tensor& maxima);

}  // namespace convd::importer

#endif  // CONVD_GRAPH_ONNX_WINDOWS_H_
