#include "common/values.h"

#include <algorithm>

#include "common/invalid.h"
#include "common/problem.h"
#include "common/status_macros.h"
#include "common/validate.h"

namespace convd {
namespace {

absl::Status CheckInput(const TensorDesc& input, const InputType& type) {
  const TensorDesc& wanted = type.desc;
  const auto fits = [](int64_t size, int64_t wanted_size) {
    return wanted_size == -1 || size == wanted_size;
  };
  if (input.type == wanted.type &&
      std::ranges::equal(input.shape, wanted.shape, fits)) {
    return absl::OkStatus();
  }
  return Invalid(
      "input ", type.label, " is ", Name(input.type), " ",
      ToString(input.shape), ", but the model takes ", Name(wanted.type), " ",
      ToString(wanted.shape),
      std::ranges::count(wanted.shape, -1) > 0 ? ", where -1 is any size" : "");
}

}  // namespace

absl::StatusOr<std::vector<Value>> ResolveValues(
    const Graph& graph, std::span<const TensorDesc> inputs) {
  if (std::ssize(inputs) != graph.input_count) {
    return Invalid("inputs has ", inputs.size(),
                   " tensors, but the model takes ", graph.input_count);
  }
  std::vector<Value> values;
  values.reserve(inputs.size() + graph.nodes.size());
  for (const TensorDesc& input : inputs) {
    RETURN_IF_ERROR(ValidateTensor(input, "input"));
    values.push_back({input});
  }
  for (const auto& [index, type] : graph.input_types) {
    RETURN_IF_ERROR(CheckInput(inputs[index], type));
  }
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    absl::StatusOr<Value> value = InferNode(graph.nodes[index], values);
    RETURN_IF_ERROR(InNode(graph, index, value.status()));
    values.push_back(*std::move(value));
  }
  return values;
}

absl::StatusOr<std::vector<TensorDesc>> InferValues(
    const Graph& graph, std::span<const TensorDesc> inputs) {
  ASSIGN_OR_RETURN(std::vector<Value> values, ResolveValues(graph, inputs));
  std::vector<TensorDesc> descs;
  descs.reserve(values.size());
  for (Value& value : values) descs.push_back(std::move(value.desc));
  return descs;
}

double OperationsOf(const Graph& graph, std::span<const TensorDesc> values) {
  double operations = 0;
  size_t value = graph.input_count;
  for (const Node& node : graph.nodes) {
    const TensorDesc& output = values[value++];
    const TensorDesc& input =
        node.inputs.empty() ? output : values[node.inputs[0]];
    if (const Layer* layer = node.layer()) {
      operations += Resolve(*layer, input)->problem.flops();
      continue;
    }
    auto work = static_cast<double>(output.elements());
    if (const auto* pool = std::get_if<op::Pool>(&node.operation)) {
      for (const int64_t size : pool->window) work *= static_cast<double>(size);
    } else if (const auto* norm =
                   std::get_if<op::LocalResponseNorm>(&node.operation)) {
      work *= static_cast<double>(norm->size);
    } else if (std::holds_alternative<op::MatMul>(node.operation)) {
      work *= 2 * static_cast<double>(input.shape.back());
    }
    operations += std::max(work, static_cast<double>(input.elements()));
  }
  return operations;
}

}  // namespace convd
