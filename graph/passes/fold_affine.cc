// Moves the scales and shifts of channels that follow a layer, such as a bias
// and batch norm, into its weights and its bias. A whole chain of them is
// composed first, so that the weights are rounded once.
#include <optional>

#include "common/numbers.h"
#include "common/status_macros.h"
#include "graph/ops/constant.h"
#include "graph/passes/affine.h"
#include "graph/passes/layers.h"
#include "graph/passes/pass.h"
#include "graph/passes/patterns.h"

namespace convd::pass {
namespace {

// Empty if the layer's constants can do it.
std::string_view ReasonToDecline(const Affine& affine, const Layer& layer) {
  if (!affine.is_finite()) return "a scale or a shift is not finite";
  if (layer.constants[Slot::kWeights]->type == DataType::kFloat16 &&
      affine.scales()) {
    return "float16 weights have too little range to be scaled";
  }
  return {};
}

// Whether `node` is a layer scale, as ConvNeXt's are, that would keep a fully
// connected layer out of float16. It is cheaper done with the addition after
// it.
absl::StatusOr<bool> IsTinyLayerScale(const Node& node, const Affine& step,
                                      const op::Layer& layer,
                                      const PassContext& context) {
  const Node* sum = node.output()->only_user();
  if (!step.scales() || layer.convolution() != nullptr || sum == nullptr ||
      OperandsOf(sum->output(), op::Function::kAdd)[0] == nullptr ||
      std::ranges::any_of(sum->inputs, [](const Value* x) {
        return x->From<op::Constant>() != nullptr;
      })) {
    return false;
  }
  MemoryReservation memory(context.meter);
  RETURN_IF_ERROR(memory.Add(layer.constants[Slot::kWeights]->bytes()));
  const std::string weights(*layer.data[Slot::kWeights]);
  return !FitsFloat16(ProblemOf(layer), weights, step.scale) &&
         FitsFloat16(ProblemOf(layer), weights);
}

absl::Status Apply(const Affine& affine, const PassContext& context,
                   op::Layer& layer) {
  const Problem p = ProblemOf(layer);
  if (affine.scales()) {
    absl::Cord& weights = *layer.data[Slot::kWeights];
    MemoryReservation memory(context.meter);
    RETURN_IF_ERROR(memory.Add(static_cast<int64_t>(weights.size())));
    std::string data(weights);
    for (int64_t channel = 0; channel < p.all_out_channels(); ++channel) {
      ForEachWeight(p, channel, [&](int64_t at) {
        SetNumber(data, p.weight_type, at,
                  NumberAt(data, p.weight_type, at) * affine.scale[channel]);
      });
    }
    weights = Metered(absl::Cord(std::move(data)), std::move(memory));
  }
  const TensorDesc desc{DataType::kFloat32, {p.all_out_channels()}};
  MemoryReservation memory(context.meter);
  RETURN_IF_ERROR(memory.Add(desc.bytes()));
  const std::string old(layer.data[Slot::kBias].value_or(absl::Cord()));
  HostTensor bias = HostTensor::Zeros(desc);
  for (int64_t i = 0; i < bias.size(); ++i) {
    const double before = p.bias_type ? NumberAt(old, *p.bias_type, i) : 0;
    bias.Set(i, before * affine.scale[i] + affine.shift[i]);
  }
  layer.Set(Slot::kBias, {desc, Metered(absl::Cord(std::move(bias.data)),
                                        std::move(memory))});
  return absl::OkStatus();
}

absl::Status FoldInto(Node& node, Graph& graph, PassContext& context) {
  op::Layer layer = *node.As<op::Layer>();
  const FilterShape filter = FilterShapeOf(layer);
  const Channels channels = {filter.rank + 2,
                             op::ChannelAxis(layer.layout, filter.rank + 2),
                             filter.all_out_channels};
  MemoryReservation working(context.meter);
  RETURN_IF_ERROR(working.Add(kAffineBytesPerChannel * channels.count));
  Affine all(channels.count);
  Node* last = &node;
  while (Node* next = last->output()->only_user()) {
    const std::optional<Affine> step =
        AffineOf(*next, last->output(), channels);
    if (!step) break;
    if (const auto reason = ReasonToDecline(*step, layer); !reason.empty()) {
      context.Decline(*next, reason);
      break;
    }
    if (graph.compute_float16 && !all.scales()) {
      ASSIGN_OR_RETURN(const bool tiny,
                       IsTinyLayerScale(*next, *step, layer, context));
      if (tiny) {
        context.Decline(*next, "float16 could not hold the scaled weights");
        break;
      }
    }
    all.Then(*step);
    last = next;
  }
  if (last == &node) return absl::OkStatus();
  RETURN_IF_ERROR(Apply(all, context, layer));
  graph.Rewrite(*last, layer, node.inputs);
  ++context.rewrites;
  return absl::OkStatus();
}

}  // namespace

absl::Status FoldAffine(Graph& graph, PassContext& context) {
  std::vector<Node*> layers = graph.NodesInOrder();
  std::erase_if(layers, [](const Node* node) {
    return node->As<op::Layer>() == nullptr || node->inputs.size() > 1 ||
           !ReasonNotToFuse(node->output()).empty();
  });
  for (Node* layer : layers) RETURN_IF_ERROR(FoldInto(*layer, graph, context));
  return absl::OkStatus();
}

}  // namespace convd::pass
