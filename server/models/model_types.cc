#include "server/models/model_types.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "common/problem.h"
#include "graph/batching.h"
#include "graph/ops/layer.h"
#include "graph/shapes.h"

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

TensorDesc DescOf(const Graph& graph, const Value* input) {
  if (input->declared) return *input->declared;
  for (const Node& node : graph.nodes()) {
    const auto* layer = node.As<op::Layer>();
    if (layer == nullptr || node.inputs[0] != input) continue;
    const FilterShape filter = FilterShapeOf(*layer);
    Shape shape(filter.rank + 2, -1);
    shape[layer->layout == Layout::kNchw ? 1 : filter.rank + 1] =
        filter.all_in_channels;
    return {InputTypeOf(*layer), shape};
  }
  return {DataType::kFloat32, {-1}};
}

std::vector<TensorDesc> Trial(std::vector<TensorDesc> inputs, int64_t size) {
  for (TensorDesc& input : inputs) std::ranges::replace(input.shape, -1, size);
  return inputs;
}

}  // namespace

ModelTypes TypesOf(const Graph& graph) {
  ModelTypes types;
  for (const Value* input : graph.inputs())
    types.inputs.push_back(DescOf(graph, input));
  const auto inferred = GraphTypes::OfAny(graph, types.inputs);
  if (!inferred.ok()) return types;
  types.outputs = inferred->Outputs();
  // The server may join requests for one sample, but a request may not hold
  // more.
  types.batchable =
      !IsForOneSample(graph) &&
      std::ranges::any_of(std::array{256, 64}, [&](int size) {
        return CheckBatchable(graph, Trial(types.inputs, size)).ok();
      });
  return types;
}

}  // namespace convd
