#include "graph/model.h"

#include "common/layer_rules.h"
#include "graph/ops/layer.h"

namespace convd {

absl::Status ValidateConstants(const Model& model) {
  for (const Node& node : model.graph.nodes()) {
    const auto* layer = node.As<op::Layer>();
    if (layer == nullptr) continue;
    ConstantBytes bytes;
    for (int slot = 0; slot < kSlotCount; ++slot) {
      if (const auto& constant = model.constants[node.id].slots[slot]) {
        bytes.slots[slot] = constant->bytes;
      }
    }
    RETURN_IF_ERROR(InNode(model.graph, node, CheckConstants(*layer, bytes)));
  }
  return absl::OkStatus();
}

}  // namespace convd
