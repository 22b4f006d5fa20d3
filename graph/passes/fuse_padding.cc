// Has a convolution add the zeros of the pad before it.
#include <cmath>

#include "graph/ops/layer.h"
#include "graph/ops/pad.h"
#include "graph/passes/pass.h"

namespace convd::pass {
namespace {

// Adds the pad to the layer's. Gives the reason if it cannot.
std::string_view AddPadding(const op::Pad& pad, op::Layer& layer) {
  auto& conv = std::get<Convolution>(layer.operation);
  if (pad.mode != op::PadMode::kConstant || pad.value != 0 ||
      layer.quantization) {
    return "the pad does not add zeros";
  }
  if (conv.transposed || conv.padding_mode != PaddingMode::kExplicit ||
      conv.rounding != Rounding::kFloor) {
    return "the layer has a rule of its own for padding";
  }
  const int spatial = FilterShapeOf(layer).rank;
  const auto axes = ResolveAxes(pad.axes, spatial + 2);
  if (!axes.ok()) return "the pad does not fit the layer";
  conv.pads_before.resize(spatial);
  conv.pads_after.resize(spatial);
  for (size_t i = 0; i < axes->size(); ++i) {
    const int index = (*axes)[i] - op::FirstSpatialAxis(layer.layout);
    for (const auto& [cells, pads] :
         {std::pair(&pad.before[i], &conv.pads_before),
          std::pair(&pad.after[i], &conv.pads_after)}) {
      if (cells->Is(0)) continue;
      if (!cells->known() || cells->number <= 0 ||
          cells->number >= kMaxPaddedAxis ||
          cells->number != std::floor(cells->number) || index < 0 ||
          index >= spatial) {
        return "the pad is not a fixed border in space";
      }
      (*pads)[index] += static_cast<int64_t>(cells->number);
    }
  }
  return layer.Validate().ok() ? "" : "the padding would pass its limit";
}

}  // namespace

absl::Status FusePadding(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) {
    const auto* own = node.As<op::Layer>();
    if (own == nullptr || own->convolution() == nullptr ||
        node.inputs[0]->From<op::Pad>() == nullptr) {
      return absl::OkStatus();
    }
    op::Layer layer = *own;
    if (const auto reason = AddPadding(*node.inputs[0]->From<op::Pad>(), layer);
        !reason.empty()) {
      context.Decline(node, reason);
      return absl::OkStatus();
    }
    std::vector<Value*> inputs = node.inputs;
    inputs[0] = inputs[0]->producer->inputs[0];
    graph.Rewrite(node, layer, std::move(inputs));
    ++context.rewrites;
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
