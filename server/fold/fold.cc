#include "server/fold/fold.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/problem.h"
#include "common/status_macros.h"
#include "common/wire/descriptors.h"
#include "server/fold/float16.h"
#include "server/fold/numbers.h"
#include "server/fold/weights.h"

namespace convd {
namespace {

using Kind = op::Elementwise::Kind;

// x * scale + shift, for each output channel.
struct Affine {
  std::vector<double> scale;
  std::vector<double> shift;
};

void ScaleWeights(const Problem& p, const Affine& affine, v1::Tensor& weights) {
  if (std::ranges::all_of(affine.scale, [](double x) { return x == 1; }))
    return;
  std::string data(weights.data());
  for (int64_t channel = 0; channel < p.all_out_channels(); ++channel) {
    ForEachWeight(p, channel, [&](int64_t at) {
      SetNumber(data, p.weight_type, at,
                NumberAt(data, p.weight_type, at) * affine.scale[channel]);
    });
  }
  weights.set_data(absl::Cord(std::move(data)));
}

void ApplyAffine(const Problem& p, const Affine& affine, v1::Layer& layer) {
  ScaleWeights(p, affine, *layer.mutable_weights());
  const TensorDesc desc{DataType::kFloat32, {p.all_out_channels()}};
  const std::string old(layer.bias().data());
  std::string bias(desc.bytes(), '\0');
  for (int64_t channel = 0; channel < p.all_out_channels(); ++channel) {
    const double before =
        p.bias_type ? NumberAt(old, *p.bias_type, channel) : 0;
    SetNumber(bias, desc.type, channel,
              before * affine.scale[channel] + affine.shift[channel]);
  }
  *layer.mutable_bias() = ToProto(desc);
  layer.mutable_bias()->set_data(absl::Cord(std::move(bias)));
}

// Keeps a graph and its descriptors in step. A merged layer takes the place of
// the node that it swallows, and what it leaves behind is unused.
class Folder {
 public:
  Folder(v1::Graph& proto, Graph graph)
      : proto_(proto),
        graph_(std::move(graph)),
        uses_(graph_.input_count + graph_.nodes.size()),
        affines_(graph_.nodes.size()) {}

  void Run() {
    const int count = static_cast<int>(graph_.nodes.size());
    CountUses();
    for (int node = 0; node < count; ++node) {
      if (!IsUsed(node)) continue;
      FindGate(node);
      Merge(node);
    }
    CountUses();
    google::protobuf::RepeatedPtrField<v1::Node> kept;
    for (int node = 0; node < count; ++node) {
      if (!IsUsed(node)) continue;
      if (affines_[node]) {
        ApplyAffine(ProblemOf(*graph_.nodes[node].layer()), *affines_[node],
                    *Proto(node).mutable_layer());
      }
      kept.Add(std::move(Proto(node)));
    }
    *proto_.mutable_nodes() = std::move(kept);
  }

 private:
  v1::Node& Proto(int node) { return *proto_.mutable_nodes(node); }
  bool IsUsed(int node) const { return uses_[graph_.input_count + node] > 0; }

  void CountUses() {
    std::ranges::fill(uses_, 0);
    for (const int output : graph_.outputs) ++uses_[output];
    for (int node = static_cast<int>(graph_.nodes.size()); node-- > 0;) {
      if (!IsUsed(node)) continue;
      for (const int value : graph_.nodes[node].inputs) ++uses_[value];
      for (const int value : graph_.nodes[node].shape_inputs) ++uses_[value];
    }
  }

  // The operation that gives `value`, if it is a T.
  template <typename T>
  const T* Source(int value) const {
    if (value < graph_.input_count) return nullptr;
    return std::get_if<T>(&graph_.nodes[value - graph_.input_count].operation);
  }

  // The input of the activation that gives `value` for one use, or else -1.
  int Behind(int value, const Activation& wanted) const {
    const auto* found = Source<Activation>(value);
    if (found == nullptr || uses_[value] != 1 || found->kind != wanted.kind ||
        std::abs(found->alpha - wanted.alpha) > 1e-7F ||
        found->beta != wanted.beta) {
      return -1;
    }
    return graph_.nodes[value - graph_.input_count].inputs[0];
  }

  // Makes an activation of the product of x and a gate of x.
  void FindGate(int index) {
    Node& node = graph_.nodes[index];
    const auto* map = std::get_if<op::Elementwise>(&node.operation);
    if (map == nullptr || map->kind != Kind::kMultiply || map->axis) return;
    for (const int side : {0, 1}) {
      const int x = node.inputs[side];
      const int gate = node.inputs[1 - side];
      const bool soft = Behind(gate, {ActivationKind::kSigmoid}) == x;
      const bool hard = Behind(Behind(gate, {ActivationKind::kClamp, 0, 1}),
                               {ActivationKind::kLinear, 1.0F / 6, 0.5F}) == x;
      if (!soft && !hard) continue;
      node.operation = soft ? Activation{ActivationKind::kSwish, 1}
                            : Activation{ActivationKind::kHardSwish};
      node.inputs = {x};
      --uses_[x];
      Proto(index).mutable_inputs()->DeleteSubrange(1 - side, 1);
      Proto(index).mutable_op()->mutable_activation()->set_kind(
          soft ? v1::ACTIVATION_KIND_SWISH : v1::ACTIVATION_KIND_HARD_SWISH);
      return;
    }
  }

  // The values of a constant operand for each output channel of `layer`. Empty
  // if it is no such thing.
  std::vector<double> ChannelValues(const Layer& layer, int value,
                                    std::optional<int64_t> axis) {
    const auto* literal = Source<op::Literal>(value);
    if (literal == nullptr || !IsFloat(literal->desc.type)) return {};
    const FilterShape filter = FilterShapeOf(layer);
    const int rank = filter.rank + 2;
    const Shape& shape = literal->desc.shape;
    int64_t first = axis.value_or(rank - std::ssize(shape));
    if (axis && first < 0) first += rank;
    if (first < 0 || first > rank - std::ssize(shape)) return {};
    const int64_t own = (layer.layout == Layout::kNchw ? 1 : rank - 1) - first;
    const int64_t count = literal->desc.elements();
    if (count > 1 && (count != filter.all_out_channels || own < 0 ||
                      own >= std::ssize(shape) || shape[own] != count)) {
      return {};
    }
    const std::string data(
        Proto(value - graph_.input_count).op().constant().data());
    std::vector<double> values(filter.all_out_channels);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = NumberAt(data, literal->desc.type, i % count);
    }
    return values;
  }

  // What `node` does to `layer`, its input `side`, if constants can do it.
  std::optional<Affine> AffineOf(const Node& node, int side,
                                 const Layer& layer) {
    const int64_t channels = FilterShapeOf(layer).all_out_channels;
    Affine affine{std::vector(channels, 1.0), std::vector(channels, 0.0)};
    if (const auto* activation = std::get_if<Activation>(&node.operation)) {
      if (activation->kind != ActivationKind::kLinear) return std::nullopt;
      affine.scale.assign(channels, activation->alpha);
      affine.shift.assign(channels, activation->beta);
    } else {
      const auto& map = std::get<op::Elementwise>(node.operation);
      const bool inverse =
          map.kind == Kind::kSubtract || map.kind == Kind::kDivide;
      if (map.kind > Kind::kDivide || (side == 1 && (inverse || map.axis))) {
        return std::nullopt;
      }
      const bool scales = map.kind >= Kind::kMultiply;
      std::vector<double>& values = scales ? affine.scale : affine.shift;
      values = ChannelValues(layer, node.inputs[1 - side], map.axis);
      if (values.empty()) return std::nullopt;
      for (double& value : values) {
        if (inverse) value = scales ? 1 / value : -value;
      }
    }
    // float16 weights have too little range to be scaled.
    const bool narrow =
        layer.constants[Slot::kWeights]->type == DataType::kFloat16;
    for (int64_t i = 0; i < channels; ++i) {
      if (!std::isfinite(affine.scale[i] + affine.shift[i]) ||
          (narrow && affine.scale[i] != 1)) {
        return std::nullopt;
      }
    }
    return affine;
  }

  void Compose(int layer, const Affine& next) {
    if (!affines_[layer]) {
      affines_[layer] = next;
      return;
    }
    auto& [scale, shift] = *affines_[layer];
    for (size_t i = 0; i < scale.size(); ++i) {
      scale[i] *= next.scale[i];
      shift[i] = shift[i] * next.scale[i] + next.shift[i];
    }
  }

  void Merge(int index) {
    Node& node = graph_.nodes[index];
    const auto* activation = std::get_if<Activation>(&node.operation);
    const auto* map = std::get_if<op::Elementwise>(&node.operation);
    if (activation == nullptr && map == nullptr) return;
    if (proto_.compute_float16() && NeedsFloat32(Proto(index))) return;
    for (int side = 0; side < std::ssize(node.inputs); ++side) {
      const int value = node.inputs[side];
      const auto* layer = Source<Layer>(value);
      if (layer == nullptr || uses_[value] != 1 || layer->quantization ||
          layer->activation.kind != ActivationKind::kIdentity) {
        continue;
      }
      const int at = value - graph_.input_count;
      Node& source = graph_.nodes[at];
      const bool plain = source.inputs.size() == 1;
      const auto affine = plain ? AffineOf(node, side, *layer) : std::nullopt;
      if (affine) {
        Compose(at, *affine);
      } else if (activation != nullptr) {
        std::get<Layer>(source.operation).activation = *activation;
        *Proto(at).mutable_layer()->mutable_activation() =
            Proto(index).op().activation();
      } else if (plain && map->kind == Kind::kAdd && !map->axis) {
        source.inputs.push_back(node.inputs[1 - side]);
        Proto(at).add_inputs(Proto(index).inputs(1 - side));
      } else {
        continue;
      }
      Proto(at).set_output(Proto(index).output());
      std::swap(Proto(at), Proto(index));
      std::swap(affines_[at], affines_[index]);
      node = std::exchange(source, {});
      return;
    }
  }

  v1::Graph& proto_;
  Graph graph_;
  std::vector<int> uses_;                       // By value.
  std::vector<std::optional<Affine>> affines_;  // By node: still to be applied.
};

}  // namespace

int64_t FoldingBytes(const Graph& graph) {
  // A layer keeps a scale and a shift in float64, and gets a float32 bias.
  constexpr int64_t kKeptPerChannel = 20;
  // While a layer is merged there are up to three more float64 values.
  constexpr int64_t kTemporaryPerChannel = 24;
  int64_t kept = 0;
  int64_t temporary = 0;
  for (const Node& node : graph.nodes) {
    const Layer* layer = node.layer();
    if (layer == nullptr) continue;
    const int64_t channels = FilterShapeOf(*layer).all_out_channels;
    kept += kKeptPerChannel * channels;
    temporary = std::max(temporary, layer->constants[Slot::kWeights]->bytes() +
                                        kTemporaryPerChannel * channels);
  }
  return kept + temporary;
}

absl::Status Fold(v1::Graph& graph) {
  ASSIGN_OR_RETURN(Graph descriptors, FromProto(graph));
  Folder(graph, std::move(descriptors)).Run();
  if (!graph.compute_float16()) return absl::OkStatus();
  RETURN_IF_ERROR(ComputeInFloat16(graph));
  // A layer that stayed in float32 can now take what was kept apart from it.
  return Fold(graph);
}

}  // namespace convd
