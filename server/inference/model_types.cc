#include "server/inference/model_types.h"

#include <algorithm>
#include <cstdint>

#include "common/batchable.h"
#include "common/problem.h"
#include "common/values.h"

namespace convd {
namespace {

// That of the weights, unless a zero point fits only the other 8-bit type.
DataType InputTypeOf(const Layer& layer) {
  if (layer.quantization) {
    const auto [low, high] = std::minmax(layer.quantization->input_zero_point,
                                         layer.quantization->output_zero_point);
    if (high > INT8_MAX) return DataType::kUint8;
    if (low < 0) return DataType::kInt8;
  }
  return layer.constants[Slot::kWeights]->type;
}

TensorDesc TypeOfInput(const Graph& graph, int input) {
  if (graph.input_types.contains(input))
    return graph.input_types.at(input).desc;
  for (const Node& node : graph.nodes) {
    const Layer* layer = node.layer();
    if (layer == nullptr || node.inputs[0] != input) continue;
    const FilterShape filter = FilterShapeOf(*layer);
    Shape shape(filter.rank + 2, -1);
    shape[layer->layout == Layout::kNchw ? 1 : filter.rank + 1] =
        filter.all_in_channels;
    return {InputTypeOf(*layer), shape};
  }
  return {DataType::kFloat32, {-1}};
}

std::vector<TensorDesc> Trial(std::vector<TensorDesc> inputs, int64_t batch,
                              int64_t size) {
  for (TensorDesc& input : inputs) {
    if (!input.shape.empty() && input.shape[0] == -1) input.shape[0] = batch;
    std::ranges::replace(input.shape, -1, size);
  }
  return inputs;
}

}  // namespace

ModelTypes TypesOf(const Graph& graph) {
  ModelTypes types;
  for (int input = 0; input < graph.input_count; ++input) {
    types.inputs.push_back(TypeOfInput(graph, input));
  }
  // A size that is the same in two trials is taken to be fixed.
  for (const int64_t size : {256, 64}) {
    const std::vector<TensorDesc> inputs = Trial(types.inputs, 1, size);
    const auto small = InferValues(graph, inputs);
    const auto large = InferValues(graph, Trial(types.inputs, 2, 2 * size));
    if (!small.ok() || !large.ok()) continue;
    for (const int output : graph.outputs) {
      Shape& shape = types.outputs.emplace_back((*small)[output]).shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] != (*large)[output].shape[axis]) shape[axis] = -1;
      }
    }
    types.batchable = IsBatchable(graph, inputs);
    break;
  }
  return types;
}

}  // namespace convd
