// Moves the scales and shifts of channels that follow a layer, such as a bias
// and batch norm, into its weights and its bias. A whole chain of them is
// composed first, so that the weights are rounded once.
#include <algorithm>
#include <cmath>
#include <optional>

#include "common/numbers.h"
#include "common/status_macros.h"
#include "graph/ops/activation.h"
#include "graph/ops/constant.h"
#include "graph/ops/elementwise.h"
#include "graph/passes/layers.h"
#include "graph/passes/pass.h"

namespace convd::pass {
namespace {

using op::Function;

// x * scale + shift, for each output channel.
struct Affine {
  explicit Affine(int64_t channels) : scale(channels, 1), shift(channels, 0) {}

  bool scales() const {
    return std::ranges::any_of(scale, [](double x) { return x != 1; });
  }
  void Then(const Affine& next) {
    for (size_t i = 0; i < scale.size(); ++i) {
      scale[i] *= next.scale[i];
      shift[i] = shift[i] * next.scale[i] + next.shift[i];
    }
  }

  std::vector<double> scale;
  std::vector<double> shift;
};

// Two of those at a time, and the values of one operand.
constexpr int64_t kWorkingBytesPerChannel = 6 * sizeof(double);

// The elements of a constant operand for each output channel of `layer`. Empty
// if it is no constant, or varies along another axis.
std::vector<double> ChannelValues(const Layer& layer, const Value* operand,
                                  std::optional<int64_t> axis) {
  const auto* constant = operand->From<op::Constant>();
  if (constant == nullptr || !IsFloat(constant->tensor.desc.type)) return {};
  const FilterShape filter = FilterShapeOf(layer);
  const int rank = filter.rank + 2;
  const Shape& shape = constant->tensor.desc.shape;
  int64_t first = axis.value_or(rank - std::ssize(shape));
  if (axis && first < 0) first += rank;
  if (first < 0 || first > rank - std::ssize(shape)) return {};
  const int64_t own = op::ChannelAxis(layer.layout, rank) - first;
  const int64_t count = constant->tensor.desc.elements();
  if (count > 1 && (count != filter.all_out_channels || own < 0 ||
                    own >= std::ssize(shape) || shape[own] != count)) {
    return {};
  }
  const HostTensor tensor = constant->ToHost();
  std::vector<double> values(filter.all_out_channels);
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = tensor.Number(i % count);
  return values;
}

// What `node` does to `x`, which has the shape of the layer's output.
std::optional<Affine> AffineOf(const Node& node, const Value* x,
                               const Layer& layer) {
  const int64_t channels = FilterShapeOf(layer).all_out_channels;
  Affine affine(channels);
  if (const auto* activation = node.As<op::Activation>()) {
    if (activation->kind != ActivationKind::kLinear) return std::nullopt;
    affine.scale.assign(channels, activation->alpha);
    affine.shift.assign(channels, activation->beta);
    return affine;
  }
  const auto* map = node.As<op::Elementwise>();
  if (map == nullptr) return std::nullopt;
  const bool scales =
      map->kind == Function::kMultiply || map->kind == Function::kDivide;
  const bool inverse =
      map->kind == Function::kSubtract || map->kind == Function::kDivide;
  const bool first = node.inputs[0] == x;
  if (!(scales || inverse || map->kind == Function::kAdd) ||
      (!first && (inverse || map->axis))) {
    return std::nullopt;
  }
  std::vector<double>& values = scales ? affine.scale : affine.shift;
  values = ChannelValues(layer, node.inputs[first ? 1 : 0], map->axis);
  if (values.empty()) return std::nullopt;
  for (double& value : values) {
    if (inverse) value = scales ? 1 / value : -value;
  }
  return affine;
}

// Empty if the layer's constants can do it.
std::string_view ReasonToDecline(const Affine& affine, const Layer& layer) {
  for (size_t i = 0; i < affine.scale.size(); ++i) {
    if (!std::isfinite(affine.scale[i] + affine.shift[i])) {
      return "a scale or a shift is not finite";
    }
  }
  if (layer.constants[Slot::kWeights]->type == DataType::kFloat16 &&
      affine.scales()) {
    return "float16 weights have too little range to be scaled";
  }
  return {};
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
  const int64_t channels = FilterShapeOf(layer).all_out_channels;
  MemoryReservation working(context.meter);
  RETURN_IF_ERROR(working.Add(kWorkingBytesPerChannel * channels));
  Affine all(channels);
  Node* last = &node;
  while (Node* next = last->output()->only_user()) {
    const std::optional<Affine> step = AffineOf(*next, last->output(), layer);
    if (!step) break;
    if (const auto reason = ReasonToDecline(*step, layer); !reason.empty()) {
      context.Decline(*next, reason);
      break;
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
