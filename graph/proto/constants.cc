#include "graph/proto/constants.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace convd {

std::vector<ConstantField> ConstantsOf(v1::Graph& graph) {
  std::vector<ConstantField> constants;
  for (int index = 0; index < graph.nodes_size(); ++index) {
    const auto add = [&](Slot slot, std::string_view name, v1::Tensor* tensor) {
      constants.push_back({index, slot,
                           graph.nodes_size() == 1
                               ? std::string(name)
                               : absl::StrCat("nodes[", index, "]: ", name),
                           tensor});
    };
    v1::Node& node = *graph.mutable_nodes(index);
    if (node.op().has_constant()) {
      add(Slot::kWeights, "constant", node.mutable_op()->mutable_constant());
    }
    if (!node.has_layer()) continue;
    const auto* reflection = v1::Layer::GetReflection();
    for (const auto& [slot, name] : kSlots) {
      const auto* field = v1::Layer::descriptor()->FindFieldByName(name);
      if (!reflection->HasField(node.layer(), field)) continue;
      add(slot, name,
          static_cast<v1::Tensor*>(
              reflection->MutableMessage(node.mutable_layer(), field)));
    }
  }
  return constants;
}

std::vector<absl::Cord> TakeData(v1::Graph& graph) {
  std::vector<absl::Cord> data;
  for (const ConstantField& constant : ConstantsOf(graph)) {
    data.push_back(constant.tensor->data());
    constant.tensor->clear_data();
  }
  return data;
}

void PutData(std::vector<absl::Cord> data, v1::Graph& graph) {
  auto next = data.begin();
  for (const ConstantField& constant : ConstantsOf(graph)) {
    constant.tensor->set_data(*next++);
  }
}

}  // namespace convd
