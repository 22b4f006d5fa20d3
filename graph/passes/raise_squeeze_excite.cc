// Makes one operator of x * gate(layer(activation(layer(mean of x)))), once the
// two layers have taken in their biases and activations. That takes two
// launches in place of four.
#include <algorithm>
#include <array>

#include "common/status_macros.h"
#include "graph/ops/constant.h"
#include "graph/ops/pool.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshape.h"
#include "graph/ops/squeeze_excite.h"
#include "graph/passes/layers.h"
#include "graph/passes/pass.h"
#include "graph/passes/patterns.h"

namespace convd::pass {
namespace {

// Whether `value` has a row of channels for each of the samples of `x`, and
// only axes of size 1 besides.
bool IsRows(const Value* value, const Value* x) {
  if (!value->type || value->type->rank() < 2) return false;
  const SymbolicShape& shape = value->type->shape;
  return shape[0] == x->type->shape[0] &&
         Product(std::span(shape).subspan(2)).Is(1);
}

// Goes back through reshapes. Null unless all on the way are such rows, and
// have one reader.
const Value* RowsBehind(const Value* value, const Value* x) {
  while (IsRows(value, x) && value->only_user() != nullptr) {
    if (value->From<op::Reshape>() == nullptr) return value;
    value = value->producer->inputs[0];
  }
  return nullptr;
}

// The layer that gives `rows`, if that only multiplies them by a matrix.
const Node* MatrixLayer(const Value* rows) {
  const op::Layer* layer = rows != nullptr ? rows->From<op::Layer>() : nullptr;
  if (layer == nullptr || rows->producer->inputs.size() > 1) return nullptr;
  const Problem p = ProblemOf(*layer);
  const bool plain = layer->layout == Layout::kNchw && p.groups == 1 &&
                     p.taps() == 1 && p.scale_count == 0 && !p.transposed &&
                     layer->algorithm.empty();
  if (const Convolution* conv = layer->convolution()) {
    const bool padded = std::ranges::any_of(conv->pads_before, std::identity());
    return plain && !padded ? rows->producer : nullptr;
  }
  const auto& dense = std::get<FullyConnected>(layer->operation);
  return plain && dense.trained_layout == Layout::kNchw ? rows->producer
                                                        : nullptr;
}

bool IsMeanOverSpace(const Value* rows, const Value* x) {
  if (rows == nullptr || rows->producer == nullptr ||
      !std::ranges::equal(rows->producer->inputs, std::array{x})) {
    return false;
  }
  if (const auto* pool = rows->From<op::Pool>()) {
    return pool->kind == op::Pool::Kind::kAverage && pool->window.empty() &&
           pool->layout == Layout::kNchw;
  }
  const auto* mean = rows->From<op::Reduction>();
  if (mean == nullptr || mean->kind != op::Reduction::Kind::kMean) return false;
  const int rank = x->type->rank();
  return std::ranges::is_permutation(*mean->Axes(rank), AxesFrom(2, rank - 2));
}

// A row of weights for each input channel, and then the bias.
absl::StatusOr<op::Constant> MatrixOf(const op::Layer& layer,
                                      const PassContext& context) {
  const Problem p = ProblemOf(layer);
  const TensorDesc desc{DataType::kFloat32,
                        {p.in_channels + 1, p.out_channels}};
  MemoryReservation flat_copy(context.meter);
  RETURN_IF_ERROR(flat_copy.Add(desc.bytes()));
  MemoryReservation memory(context.meter);
  RETURN_IF_ERROR(memory.Add(desc.bytes()));
  const std::string weights(*layer.data[Slot::kWeights]);
  const std::string bias(layer.data[Slot::kBias].value_or(absl::Cord()));
  HostTensor matrix = HostTensor::Zeros(desc);
  for (int64_t channel = 0; channel < p.out_channels; ++channel) {
    int64_t place = channel;
    ForEachWeight(p, channel, [&](int64_t at) {
      matrix.Set(place, NumberAt(weights, p.weight_type, at));
      place += p.out_channels;
    });
    if (p.bias_type) matrix.Set(place, NumberAt(bias, *p.bias_type, channel));
  }
  return op::Constant{
      {desc, Metered(absl::Cord(std::move(matrix.data)), std::move(memory))}};
}

absl::Status Raise(Node& node, Value* x, const Value* gates, Graph& graph,
                   PassContext& context) {
  if (!SameType(x, node.output()) || x->type->rank() < 3 || !gates->type ||
      gates->type->rank() != x->type->rank() ||
      gates->type->shape[1] != x->type->shape[1]) {
    return absl::OkStatus();
  }
  const Node* second = MatrixLayer(RowsBehind(gates, x));
  const Node* first = second != nullptr
                          ? MatrixLayer(RowsBehind(second->inputs[0], x))
                          : nullptr;
  if (first == nullptr || !IsMeanOverSpace(RowsBehind(first->inputs[0], x), x))
    return absl::OkStatus();
  const op::Layer& squeeze = *first->As<op::Layer>();
  const op::Layer& excite = *second->As<op::Layer>();
  const Activation& gate = excite.activation;
  const bool clamp =
      gate.kind == ActivationKind::kClamp && gate.alpha == 0 && gate.beta == 1;
  if (!clamp && gate.kind != ActivationKind::kSigmoid) {
    context.Decline(node, "its gate is neither a sigmoid nor a hard one");
  } else if (ProblemOf(squeeze).out_channels > op::SqueezeExcite::kMaxHidden) {
    context.Decline(node, "its hidden layer is too wide");
  } else {
    ASSIGN_OR_RETURN(const op::Constant down, MatrixOf(squeeze, context));
    ASSIGN_OR_RETURN(const op::Constant up, MatrixOf(excite, context));
    Inserter insert(graph, node);
    graph.Rewrite(node, op::SqueezeExcite{squeeze.activation, clamp},
                  {x, insert(down), insert(up)});
    ++context.rewrites;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RaiseSqueezeExcite(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) -> absl::Status {
    for (const int side : {0, 1}) {
      const auto factors = OperandsOf(node.output(), op::Function::kMultiply);
      if (factors[0] == nullptr) break;
      RETURN_IF_ERROR(
          Raise(node, factors[side], factors[1 - side], graph, context));
    }
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
