#include "graph/reads.h"

#include <algorithm>
#include <ranges>

#include "graph/ops/read_size.h"

namespace convd {

Reads::Reads(const Graph& graph) : counts_(graph.value_count()) {
  for (const Value* output : graph.outputs()) ++counts_[output->id];
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (IsOnlyMeasured(node)) continue;
    for (const Value* input : node.inputs) ++counts_[input->id];
  }
}

bool Reads::IsOnlyMeasured(const Node& node) const {
  // The shape of a read_size's output comes from its input's elements.
  return node.As<op::ReadSize>() == nullptr &&
         std::ranges::all_of(node.outputs,
                             [&](const Value* y) { return CountOf(y) == 0; });
}

}  // namespace convd
