#include "server/fold/float16.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/problem.h"
#include "common/status_macros.h"
#include "common/wire/descriptors.h"
#include "server/fold/numbers.h"
#include "server/fold/weights.h"

namespace convd {
namespace {

// Whether each output channel's largest weight is 0 or a normal float16. The
// others then lose no more than that one does.
bool FitsFloat16(const Problem& p, std::string_view weights) {
  constexpr double kLeastNormal = 0x1p-14;
  constexpr double kOverflows = 65520;
  for (int64_t channel = 0; channel < p.all_out_channels(); ++channel) {
    double peak = 0;
    ForEachWeight(p, channel, [&](int64_t at) {
      const double size = std::abs(NumberAt(weights, DataType::kFloat32, at));
      if (std::isfinite(size)) peak = std::max(peak, size);
    });
    if (peak >= kOverflows || (peak > 0 && peak < kLeastNormal)) return false;
  }
  return true;
}

// Rounds float32 weights to float16 if they fit, and says whether they did.
bool NarrowWeights(const Problem& p, v1::Tensor& weights) {
  absl::Cord data = weights.data();
  weights.clear_data();  // So that flattening frees the pieces.
  const std::string_view wide = data.Flatten();
  if (!FitsFloat16(p, wide)) {
    weights.set_data(data);
    return false;
  }
  std::string narrow(wide.size() / 2, '\0');
  for (int64_t i = 0; i < std::ssize(narrow) / 2; ++i) {
    SetNumber(narrow, DataType::kFloat16, i,
              NumberAt(wide, DataType::kFloat32, i));
  }
  weights.set_dtype(v1::DATA_TYPE_FLOAT16);
  weights.set_data(absl::Cord(std::move(narrow)));
  return true;
}

bool HasValueBelowOne(const v1::Tensor& constant, const TensorDesc& desc) {
  const std::string data(constant.data());
  for (int64_t i = 0; i < desc.elements(); ++i) {
    if (NumberAt(data, desc.type, i) < 1) return true;
  }
  return false;
}

// Whether rounding the node's inputs could change its result entirely: an
// epsilon that becomes 0, or two scores that become equal.
bool IsSensitive(const v1::Graph& proto, const Graph& graph, const Node& node) {
  using Kind = op::Elementwise::Kind;
  const Operation& operation = node.operation;
  if (const auto* map = std::get_if<op::Elementwise>(&operation)) {
    if (map->kind != Kind::kDivide && map->kind != Kind::kPower) {
      return map->kind == Kind::kLog;
    }
    const int second = node.inputs[1] - graph.input_count;
    if (second < 0 || !proto.nodes(second).op().has_constant()) return true;
    // Dividing by a constant only scales. A power below 1 is a root or a
    // division.
    return map->kind == Kind::kPower &&
           HasValueBelowOne(
               proto.nodes(second).op().constant(),
               std::get<op::Literal>(graph.nodes[second].operation).desc);
  }
  if (const auto* reduction = std::get_if<op::Reduction>(&operation)) {
    return reduction->finds_index();
  }
  const Activation* activation = node.layer() != nullptr
                                     ? &node.layer()->activation
                                     : std::get_if<Activation>(&operation);
  return activation != nullptr && activation->kind == ActivationKind::kSqrt;
}

// By value: those of sensitive nodes and all that feeds them, back to and
// including the nearest layers.
std::vector<bool> FindFloat32Values(const v1::Graph& proto,
                                    const Graph& graph) {
  std::vector<bool> wide(graph.input_count + graph.nodes.size());
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    const size_t value = graph.input_count + index;
    wide[value] = wide[value] || IsSensitive(proto, graph, node);
    if (!wide[value]) continue;
    // A layer's second input is added to its result, and may be the epsilon.
    const size_t first = node.layer() != nullptr ? 1 : 0;
    for (size_t i = first; i < node.inputs.size(); ++i) {
      wide[node.inputs[i]] = true;
    }
  }
  return wide;
}

// Whether its output has the float type of its inputs.
bool PassesType(const v1::Node& node) {
  return !node.op().has_cast() &&
         node.op().reduction().kind() < v1::REDUCTION_KIND_ARGMAX;
}

class Narrowing {
 public:
  explicit Narrowing(v1::Graph& graph)
      : graph_(graph),
        names_(graph.inputs().begin(), graph.inputs().end()),
        outputs_(graph.outputs().begin(), graph.outputs().end()) {
    for (const v1::Node& node : graph.nodes()) names_.insert(node.output());
  }

  absl::Status Run() {
    ASSIGN_OR_RETURN(const Graph descriptors, FromProto(graph_));
    const std::vector<bool> wide = FindFloat32Values(graph_, descriptors);
    auto nodes = std::exchange(*graph_.mutable_nodes(), {});
    for (int index = 0; index < nodes.size(); ++index) {
      v1::Node& node = nodes[index];
      bool narrows = false;
      if (node.layer().weights().dtype() == v1::DATA_TYPE_FLOAT32) {
        narrows = !wide[descriptors.input_count + index] &&
                  NarrowWeights(ProblemOf(*descriptors.nodes[index].layer()),
                                *node.mutable_layer()->mutable_weights());
        // A layer computes in the type of its input.
        if (!narrows) Widen(*node.mutable_inputs(0));
      }
      Add(std::move(node), narrows);
    }
    graph_.clear_compute_float16();
    return absl::OkStatus();
  }

 private:
  // `narrows` says that it is a layer whose weights have become float16.
  void Add(v1::Node node, bool narrows) {
    if (NeedsFloat32(node)) {
      for (std::string& input : *node.mutable_inputs()) {
        if (narrowed_.contains(input)) Widen(input);
      }
    }
    bool any_narrow = narrows;
    bool all_narrow = true;
    for (std::string& input : *node.mutable_inputs()) {
      if (narrows && !half_.contains(input)) {
        const std::string copy = NewName(input);
        AddCast(input, copy, v1::DATA_TYPE_FLOAT16);
        half_[input] = copy;
      }
      const bool narrow = narrowed_.contains(input);
      const bool half = half_.contains(input) && (narrows || narrow);
      any_narrow = any_narrow || narrow;
      all_narrow = all_narrow && (half || constants_.contains(input));
      if (half) input = half_[input];
    }
    const std::string name = node.output();
    if (node.op().has_constant()) constants_.insert(name);
    const bool narrowed = any_narrow && PassesType(node);
    const bool leaves = narrowed && outputs_.contains(name);
    if (leaves) node.set_output(NewName(name));
    const std::string own = node.output();
    if (narrowed) narrowed_.insert(name);
    if (narrowed && all_narrow) half_[name] = own;
    *graph_.add_nodes() = std::move(node);
    if (leaves) AddCast(own, name, v1::DATA_TYPE_FLOAT32);
  }

  // Replaces the name of an input by that of a float32 copy.
  void Widen(std::string& input) {
    const std::string copy = NewName(input + ".from");
    const bool half = narrowed_.contains(input) && half_.contains(input);
    AddCast(half ? half_[input] : input, copy, v1::DATA_TYPE_FLOAT32);
    input = copy;
  }

  std::string NewName(const std::string& base) {
    std::string name = base + ".float16";
    while (!names_.insert(name).second) name += '_';
    return name;
  }

  void AddCast(const std::string& from, const std::string& to,
               v1::DataType type) {
    v1::Node& node = *graph_.add_nodes();
    node.mutable_op()->mutable_cast()->set_dtype(type);
    node.add_inputs(from);
    node.set_output(to);
  }

  v1::Graph& graph_;
  std::set<std::string> names_;
  const std::set<std::string> outputs_;
  std::set<std::string> constants_;
  std::set<std::string> narrowed_;  // float32 as written, and now perhaps not.
  std::map<std::string, std::string> half_;  // A value that has it in float16.
};

}  // namespace

bool NeedsFloat32(const v1::Node& node) {
  const v1::ElementwiseKind map = node.op().elementwise().kind();
  return map == v1::ELEMENTWISE_KIND_POWER || map == v1::ELEMENTWISE_KIND_EXP ||
         (map == v1::ELEMENTWISE_KIND_MULTIPLY && node.inputs_size() == 2 &&
          node.inputs(0) == node.inputs(1)) ||
         node.op().activation().kind() == v1::ACTIVATION_KIND_SQUARE ||
         node.op().reduction().kind() == v1::REDUCTION_KIND_SUM;
}

absl::Status ComputeInFloat16(v1::Graph& graph) {
  return Narrowing(graph).Run();
}

}  // namespace convd
