#include "server/fold/float16.h"

#include <cmath>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "common/invalid.h"
#include "common/status_macros.h"
#include "common/wire/descriptors.h"
#include "server/fold/numbers.h"

namespace convd {
namespace {

absl::Status NarrowWeights(v1::Node& node) {
  v1::Tensor& weights = *node.mutable_layer()->mutable_weights();
  absl::Cord data = weights.data();
  weights.clear_data();  // So that flattening frees the pieces.
  const std::string_view wide = data.Flatten();
  std::string narrow(wide.size() / 2, '\0');
  for (int64_t i = 0; i < std::ssize(narrow) / 2; ++i) {
    constexpr double kOverflows = 65520;
    const double value = NumberAt(wide, DataType::kFloat32, i);
    if (std::isfinite(value) && std::abs(value) >= kOverflows) {
      return Invalid("compute_float16 is set, but ", Quote(node.output()),
                     " has the weight ", value, ", which float16 cannot hold");
    }
    SetNumber(narrow, DataType::kFloat16, i, value);
  }
  weights.set_dtype(v1::DATA_TYPE_FLOAT16);
  weights.set_data(absl::Cord(std::move(narrow)));
  return absl::OkStatus();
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
    for (v1::Node& node : std::exchange(*graph_.mutable_nodes(), {})) {
      RETURN_IF_ERROR(Add(std::move(node)));
    }
    graph_.clear_compute_float16();
    return absl::OkStatus();
  }

 private:
  absl::Status Add(v1::Node node) {
    const bool narrows =
        node.layer().weights().dtype() == v1::DATA_TYPE_FLOAT32;
    if (narrows) RETURN_IF_ERROR(NarrowWeights(node));
    if (NeedsFloat32(node)) Widen(node);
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
    return absl::OkStatus();
  }

  void Widen(v1::Node& node) {
    for (std::string& input : *node.mutable_inputs()) {
      if (!narrowed_.contains(input)) continue;
      const std::string copy = NewName(input + ".from");
      AddCast(half_.contains(input) ? half_[input] : input, copy,
              v1::DATA_TYPE_FLOAT32);
      input = copy;
    }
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
