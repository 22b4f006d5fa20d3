#include "server/models/model_interface.h"

#include <algorithm>
#include <utility>

#include "server/models/model_types.h"

namespace convd {

ModelInterface InterfaceOf(const StoredModel& model) {
  const Graph& graph = model.model->graph;
  const v1::Graph& names = model.graph_proto();
  const ModelTypes types = TypesOf(graph);
  ModelInterface interface{.has_batch_axis = types.batchable};
  for (int index = 0; index < names.inputs_size(); ++index) {
    interface.inputs.push_back(
        {.name = names.inputs(index),
         .desc = types.inputs[index],
         .picture = PictureInputFor(types.inputs[index])});
  }
  for (int index = 0; index < names.outputs_size(); ++index) {
    const TensorDesc declared = graph.outputs()[index]->declared.value_or(
        TensorDesc{DataType::kFloat32, {-1}});
    interface.outputs.push_back(
        {.name = names.outputs(index),
         .desc = types.outputs.empty() ? declared : types.outputs[index]});
  }
  return interface;
}

bool Fits(const Shape& shape, const Shape& pattern) {
  return std::ranges::equal(shape, pattern, [](int64_t size, int64_t wanted) {
    return wanted == -1 || size == wanted;
  });
}

Shape Reshaped(const Shape& shape, const Shape& from, Shape to) {
  auto next = from.begin();
  for (int64_t& size : to) {
    if (size != -1) continue;
    next = std::find(next, from.end(), -1);
    size = shape[next++ - from.begin()];
  }
  return to;
}

}  // namespace convd
