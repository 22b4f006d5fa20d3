// Moves the scales, the shifts and the activation that follow a norm into it.
#include "common/status_macros.h"
#include "graph/ops/constant.h"
#include "graph/ops/group_norm.h"
#include "graph/passes/affine.h"
#include "graph/passes/pass.h"
#include "graph/passes/patterns.h"

namespace convd::pass {
namespace {

// The scale and the shift that a norm has, if they are constants.
std::optional<Affine> OwnAffine(const Node& node, int64_t channels) {
  Affine affine(channels);
  for (const size_t input : {1, 2}) {
    const auto* constant = node.inputs[input]->From<op::Constant>();
    if (constant == nullptr) return std::nullopt;
    const HostTensor tensor = constant->ToHost();
    std::vector<double>& values = input == 1 ? affine.scale : affine.shift;
    for (int64_t i = 0; i < channels; ++i)
      values[i] = tensor.Number(i % tensor.size());
  }
  return affine;
}

// `axis` is that of the norm's scale.
absl::Status FuseInto(Node& node, auto norm, int64_t axis, Graph& graph,
                      PassContext& context) {
  // A declared shape costs its sender nothing, however large it is.
  constexpr int64_t kMostChannels = 1 << 16;
  if (!node.output()->type ||
      norm.activation.kind != ActivationKind::kIdentity) {
    return absl::OkStatus();
  }
  const TensorType type = *node.output()->type;
  Channels channels{type.rank(), *ResolveAxis(axis, type.rank())};
  const Dim& size = type.shape[channels.axis];
  if (!size.fixed() || size.value() > kMostChannels) {
    context.Decline(node, "its axis is not of a fixed, moderate size");
    return absl::OkStatus();
  }
  channels.count = size.value();
  std::optional<Affine> all = OwnAffine(node, channels.count);
  if (!all) return absl::OkStatus();
  Node* last = &node;
  while (Node* next = last->output()->only_user()) {
    const std::optional<Affine> step =
        AffineOf(*next, last->output(), channels);
    if (!step || !step->is_finite() || !SameType(next->output(), node.output()))
      break;
    all->Then(*step);
    last = next;
  }
  if (Node* next = last->output()->only_user();
      next != nullptr && next->As<op::Activation>()) {
    const Precision needs = next->op->precision(*next);
    if (needs.overflows || !needs.exact_inputs.empty()) {
      context.Decline(*next, "it may need float32");
    } else {
      norm.activation = *next->As<op::Activation>();
      last = next;
    }
  }
  if (last == &node) return absl::OkStatus();
  Inserter insert(graph, *last);
  std::vector<Value*> inputs = {node.inputs[0]};
  for (const std::vector<double>* values : {&all->scale, &all->shift}) {
    HostTensor tensor = HostTensor::Zeros({.shape = {channels.count}});
    MemoryReservation memory(context.meter);
    RETURN_IF_ERROR(memory.Add(tensor.desc.bytes()));
    for (int64_t i = 0; i < channels.count; ++i) tensor.Set(i, (*values)[i]);
    inputs.push_back(insert(
        op::Constant{{tensor.desc, Metered(absl::Cord(std::move(tensor.data)),
                                           std::move(memory))}}));
  }
  graph.Rewrite(*last, norm, std::move(inputs));
  ++context.rewrites;
  return absl::OkStatus();
}

}  // namespace

absl::Status FuseNorms(Graph& graph, PassContext& context) {
  std::vector<Node*> norms = graph.NodesInOrder();
  std::erase_if(norms, [](const Node* node) {
    return node->As<op::LayerNorm>() == nullptr &&
           node->As<op::GroupNorm>() == nullptr;
  });
  for (Node* node : norms) {
    const auto* layer_norm = node->As<op::LayerNorm>();
    RETURN_IF_ERROR(
        layer_norm != nullptr
            ? FuseInto(*node, *layer_norm, layer_norm->axis, graph, context)
            : FuseInto(*node, *node->As<op::GroupNorm>(), 1, graph, context));
  }
  return absl::OkStatus();
}

}  // namespace convd::pass
