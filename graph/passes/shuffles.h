// What the passes share that compute a layer's output in blocks of pixels,
// which a DepthToSpace then spreads.
#ifndef CONVD_GRAPH_PASSES_SHUFFLES_H_
#define CONVD_GRAPH_PASSES_SHUFFLES_H_

#include <string>
#include <string_view>
#include <utility>

#include "common/numbers.h"
#include "common/status_macros.h"
#include "graph/ops/layer.h"
#include "graph/passes/pass.h"

namespace convd::pass {

// Why the convolution of `node` must stay as it is. Empty if it need not.
inline std::string_view ReasonNotToShuffle(const Node& node) {
  const op::Layer& layer = *node.As<op::Layer>();
  if (layer.quantization) return "it is quantized";
  if (layer.convolution()->groups > 1) return "it is grouped";
  if (node.inputs.size() > 1) return "it adds a second input";
  if (!layer.algorithm.empty()) return "it asks for an algorithm";
  return {};
}

// Replaces a float constant of the layer by one of `shape`. Its element i is
// element(i, old), where old(j) is element j of the constant that it replaces.
absl::Status Refill(op::Layer& layer, Slot slot, const Shape& shape,
                    auto element, const PassContext& context) {
  const TensorDesc desc{layer.constants[slot]->type, shape};
  MemoryReservation flat_copy(context.meter);
  RETURN_IF_ERROR(flat_copy.Add(layer.constants[slot]->bytes()));
  MemoryReservation memory(context.meter);
  RETURN_IF_ERROR(memory.Add(desc.bytes()));
  const std::string before(*layer.data[slot]);
  const auto old = [&](int64_t j) { return NumberAt(before, desc.type, j); };
  std::string data(desc.bytes(), '\0');
  for (int64_t i = 0, end = desc.elements(); i < end; ++i)
    SetNumber(data, desc.type, i, element(i, old));
  layer.Set(slot,
            {desc, Metered(absl::Cord(std::move(data)), std::move(memory))});
  return absl::OkStatus();
}

}  // namespace convd::pass

#endif  // CONVD_GRAPH_PASSES_SHUFFLES_H_
