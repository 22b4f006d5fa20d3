#include "graph/onnx/lookahead.h"

#include <cmath>
#include <utility>

#include "graph/onnx/structure.h"

namespace convd::importer {
namespace {

// Nothing, unless the node is in inference mode and has one output.
std::optional<double> EpsilonOf(const onnx::NodeProto& batch_norm) {
  double epsilon = 1e-5;
  for (const onnx::AttributeProto& attribute : batch_norm.attribute()) {
    const bool is_harmless =
        attribute.name() == "momentum" ||
        (attribute.name() == "training_mode" && attribute.i() == 0);
    if (attribute.name() == "epsilon") {
      epsilon = attribute.f();
    } else if (!is_harmless) {
      return std::nullopt;
    }
  }
  return batch_norm.input_size() == 5 ? std::optional(epsilon) : std::nullopt;
}

}  // namespace

Lookahead::Lookahead(const onnx::GraphProto& graph, Lookup lookup)
    : lookup_(std::move(lookup)) {
  std::map<std::string_view, int> reads = CountReads(graph);
  for (const onnx::NodeProto& node : graph.node()) {
    if (!node.input().empty() && node.output_size() == 1 &&
        reads[node.input(0)] == 1)
      only_readers_[node.input(0)] = &node;
  }
}

const onnx::NodeProto* Lookahead::OnlyReaderOf(
    const onnx::NodeProto& node) const {
  const auto reader = node.output_size() == 1
                          ? only_readers_.find(node.output(0))
                          : only_readers_.end();
  return reader == only_readers_.end() ? nullptr : reader->second;
}

bool Lookahead::Absorb(const onnx::NodeProto& step, int rank,
                       Quantizer& quantizer) const {
  const std::string type = TypeOf(step);
  const std::optional<double> epsilon =
      type == "BatchNormalization" ? EpsilonOf(step) : std::nullopt;
  const bool is_binary = (type == "Div" || type == "Mul" || type == "Add") &&
                         step.input_size() == 2 && step.attribute().empty();
  if (!epsilon && !is_binary) return false;
  const int64_t channels = std::ssize(quantizer.gains);
  Shape lined_up(epsilon ? 1 : rank - 1, 1);
  lined_up[0] = channels;
  std::vector<Tensor> constants;
  for (int input = 1; input < step.input_size(); ++input) {
    const Tensor& x = constants.emplace_back(lookup_(step.input(input)));
    if (!x.is_constant()) return false;
    Shape shape = x.host->shape();
    if (is_binary && x.rank == rank && shape[0] == 1)
      shape.erase(shape.begin());
    if (shape != lined_up) return false;
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    const auto at = [&](size_t index) {
      return constants[index].host->Number(channel);
    };
    double gain = type == "Add" ? 1 : at(0);
    if (type == "Div") gain = 1 / gain;
    if (epsilon) gain /= std::sqrt(at(3) + *epsilon);
    quantizer.gains[channel] *= gain;
    quantizer.shifts[channel] *= gain;
    if (type == "Add") quantizer.shifts[channel] += at(0);
    if (epsilon) quantizer.shifts[channel] += at(1) - at(2) * gain;
  }
  return true;
}

std::optional<double> Lookahead::NumberOf(const onnx::NodeProto& node,
                                          int input) const {
  const Tensor x =
      input < node.input_size() ? lookup_(node.input(input)) : Tensor();
  if (!x.is_constant() || x.host->size() != 1) return std::nullopt;
  return x.host->Number(0);
}

std::optional<int64_t> Lookahead::RowsReadOf(
    const onnx::NodeProto& node) const {
  const auto is = [](const onnx::NodeProto* next, std::string_view type) {
    return next != nullptr && TypeOf(*next) == type;
  };
  const onnx::NodeProto* next = OnlyReaderOf(node);
  if (!is(next, "Gather") || next->attribute_size() != 1 ||
      next->attribute(0).i() != 1)
    return std::nullopt;
  next = OnlyReaderOf(*next);
  if (is(next, "Squeeze") && NumberOf(*next, 1) == 1)
    next = OnlyReaderOf(*next);
  if (!is(next, "Slice") || NumberOf(*next, 1) != 0 ||
      NumberOf(*next, 3) != 0 ||
      (next->input_size() > 4 && NumberOf(*next, 4) != 1))
    return std::nullopt;
  const double end = NumberOf(*next, 2).value_or(-1);
  if (end < 0 || end > kMaxTensorElements) return std::nullopt;
  return static_cast<int64_t>(end);
}

std::optional<Lookahead::Found> Lookahead::QuantizerAfter(
    const onnx::NodeProto& node) const {
  constexpr size_t kMostAbsorbed = 4;
  Found found;
  Quantizer& quantizer = found.quantizer;
  const onnx::NodeProto* next = OnlyReaderOf(node);
  const Tensor weights = TypeOf(node) == "Conv" && node.input_size() > 1
                             ? lookup_(node.input(1))
                             : Tensor();
  if (weights.origin && weights.is_constant() && weights.rank > 2) {
    quantizer.gains.assign(weights.host->shape()[0], 1);
    quantizer.shifts.resize(quantizer.gains.size());
    for (; next != nullptr && found.absorbed.size() < kMostAbsorbed &&
           Absorb(*next, weights.rank, quantizer);
         next = OnlyReaderOf(*next)) {
      found.absorbed.push_back(next);
    }
  }
  quantizer.rectifies = next != nullptr && TypeOf(*next) == "Relu";
  if (quantizer.rectifies || (next != nullptr && TypeOf(*next) == "Clip"))
    next = OnlyReaderOf(*next);
  if (next == nullptr || TypeOf(*next) != "QuantizeLinear" ||
      next->input_size() != 3)
    return std::nullopt;
  const std::optional<Quantizer> own =
      Quantizer::Of(lookup_(next->input(1)), lookup_(next->input(2)));
  if (!own) return std::nullopt;
  quantizer.type = own->type;
  quantizer.scale = own->scale;
  quantizer.zero = own->zero;
  return found;
}

}  // namespace convd::importer
