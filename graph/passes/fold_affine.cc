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
// connected or pointwise layer out of float16 if it went into the weights.
absl::StatusOr<bool> IsTinyLayerScale(const Node& node, const Affine& step,
                                      const op::Layer& layer,
                                      const PassContext& context) {
  const Node* sum = node.output()->only_user();
  const Problem p = ProblemOf(layer);
  // FFT, Winograd and some depthwise kernels take no weight scales.
  const bool is_product =
      p.taps() == 1 && p.groups == 1 && layer.algorithm != "fft";
  if (!step.scales() || !is_product || sum == nullptr ||
      OperandsOf(sum->output(), op::Function::kAdd)[0] == nullptr ||
      std::ranges::any_of(sum->inputs, [](const Value* x) {
        return x->From<op::Constant>() != nullptr;
      })) {
    return false;
  }
  MemoryReservation memory(context.meter);
  RETURN_IF_ERROR(memory.Add(layer.constants[Slot::kWeights]->bytes()));
  const std::string weights(*layer.data[Slot::kWeights]);
  return !FitsFloat16(p, weights, step.scale) && FitsFloat16(p, weights);
}

// Sets a constant of the layer to its old values, or else to `absent`, times
// `scale` and plus `shift`, if there are any.
absl::Status Transform(op::Layer& layer, Slot slot, double absent,
                       std::span<const double> scale,
                       std::span<const double> shift,
                       const PassContext& context) {
  const TensorDesc desc{DataType::kFloat32, {std::ssize(scale)}};
  MemoryReservation memory(context.meter);
  RETURN_IF_ERROR(memory.Add(desc.bytes()));
  const std::optional<TensorDesc> had = layer.constants[slot];
  const std::string old(layer.data[slot].value_or(absl::Cord()));
  HostTensor values = HostTensor::Zeros(desc);
  for (int64_t i = 0; i < values.size(); ++i) {
    const double before =
        had ? NumberAt(old, had->type, i % had->elements()) : absent;
    values.Set(i, before * scale[i] + (shift.empty() ? 0 : shift[i]));
  }
  layer.Set(slot, {desc, Metered(absl::Cord(std::move(values.data)),
                                 std::move(memory))});
  return absl::OkStatus();
}

// With `keep_weights`, the epilogue does the scaling.
absl::Status Apply(const Affine& affine, bool keep_weights,
                   const PassContext& context, op::Layer& layer) {
  const Problem p = ProblemOf(layer);
  if (keep_weights) {
    RETURN_IF_ERROR(
        Transform(layer, Slot::kWeightScales, 1, affine.scale, {}, context));
  } else if (affine.scales()) {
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
  return Transform(layer, Slot::kBias, 0, affine.scale, affine.shift, context);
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
  bool keep_weights = false;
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
      ASSIGN_OR_RETURN(keep_weights,
                       IsTinyLayerScale(*next, *step, layer, context));
    }
    all.Then(*step);
    last = next;
  }
  if (last == &node) return absl::OkStatus();
  RETURN_IF_ERROR(Apply(all, keep_weights, context, layer));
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
