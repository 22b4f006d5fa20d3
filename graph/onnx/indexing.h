// What other converters need of those that index.
#ifndef CONVD_GRAPH_ONNX_INDEXING_H_
#define CONVD_GRAPH_ONNX_INDEXING_H_

#include "graph/onnx/onnx_node.h"

namespace convd::importer {

// Reverses the first lengths[b] steps of each sample b. `x` is [steps, batch,
// ...].
Tensor ReverseSteps(GraphBuilder& g, const Tensor& x, const Tensor& lengths);

}  // namespace convd::importer

#endif  // CONVD_GRAPH_ONNX_INDEXING_H_
