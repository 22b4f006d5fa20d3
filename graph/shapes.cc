#include "graph/shapes.h"

#include <algorithm>

#include "common/quote.h"

namespace convd {
namespace {

absl::Status CheckInput(const TensorDesc& given, const Value& input) {
  // The later stages of a graph may get empty tensors.
  TensorDesc filled = given;
  std::ranges::replace(filled.shape, 0, 1);
  RETURN_IF_ERROR(ValidateTensor(filled, "input"));
  if (!input.declared) return absl::OkStatus();
  const TensorDesc& wanted = *input.declared;
  const auto fits = [](int64_t size, int64_t wanted_size) {
    return wanted_size == -1 || size == wanted_size;
  };
  if (given.type == wanted.type &&
      std::ranges::equal(given.shape, wanted.shape, fits)) {
    return absl::OkStatus();
  }
  return Invalid(
      "input ", Quote(input.name), " is ", Name(given.type), " ",
      ToString(given.shape), ", but the model takes ", Name(wanted.type), " ",
      ToString(wanted.shape),
      std::ranges::count(wanted.shape, -1) > 0 ? ", where -1 is any size" : "");
}

// A free size that does not depend on the data is taken to be at least 1 when
// the graph is built, so no request may make it 0.
absl::Status CheckNotEmptied(const Value& value, const TensorType& type) {
  for (int axis = 0;
       value.type && axis < std::min(type.rank(), value.type->rank()); ++axis) {
    if (type.shape[axis].Is(0) && value.type->shape[axis].low() >= 1)
      return ValidateTensor(type.desc(), "output");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<GraphTypes> GraphTypes::OfRequest(
    const Graph& graph, std::span<const TensorDesc> inputs) {
  if (inputs.size() != graph.inputs().size()) {
    return Invalid("inputs has ", inputs.size(),
                   " tensors, but the model takes ", graph.inputs().size());
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    RETURN_IF_ERROR(CheckInput(inputs[index], *graph.inputs()[index]));
  }
  ASSIGN_OR_RETURN(GraphTypes types, OfAny(graph, inputs));
  // Outputs travel, and so have a lower limit than the values before them.
  for (const Value* output : graph.outputs()) {
    TensorDesc least{.shape = ToShape(types[output].shape, 1)};
    std::ranges::replace(least.shape, 0, 1);
    RETURN_IF_ERROR(ValidateTensor(least, "output"));
  }
  return types;
}

absl::StatusOr<GraphTypes> GraphTypes::OfAny(
    const Graph& graph, std::span<const TensorDesc> inputs) {
  GraphTypes all(graph);
  // Otherwise, as in a stage, nothing was built on the values' own types.
  const bool is_declared = std::ranges::all_of(
      graph.inputs(), [](const Value* x) { return x->declared.has_value(); });
  for (size_t index = 0; index < inputs.size(); ++index) {
    all.types_[graph.inputs()[index]->id] = TypeOfInput(index, inputs[index]);
  }
  for (const Node& node : graph.nodes()) {
    auto outputs = InferOutputs(node.op, all.OperandsOf(node));
    RETURN_IF_ERROR(InNode(graph, node, outputs.status()));
    for (size_t index = 0; index < outputs->size(); ++index) {
      if (is_declared) {
        RETURN_IF_ERROR(
            InNode(graph, node,
                   CheckNotEmptied(*node.outputs[index], (*outputs)[index])));
      }
      all.types_[node.outputs[index]->id] = std::move((*outputs)[index]);
    }
  }
  return all;
}

Operands GraphTypes::OperandsOf(const Node& node) const {
  std::vector<const TensorType*> inputs;
  inputs.reserve(node.inputs.size());
  for (const Value* input : node.inputs) inputs.push_back(&types_[input->id]);
  return {node.op->name(), std::move(inputs),
          [types = types_.data()](int id) { return &types[id]; }};
}

std::vector<TensorDesc> GraphTypes::Outputs() const {
  std::vector<TensorDesc> outputs;
  for (const Value* output : graph_->outputs()) {
    outputs.push_back(types_[output->id].desc());
  }
  return outputs;
}

double GraphTypes::Operations() const {
  double operations = 0;
  const auto is_fixed = [&](const Value* x) {
    return IsFixed(types_[x->id].shape);
  };
  for (const Node& node : graph_->nodes()) {
    // Work whose size depends on the data cannot be counted in advance.
    if (!std::ranges::all_of(node.inputs, is_fixed) ||
        !std::ranges::all_of(node.measured, is_fixed) ||
        !is_fixed(node.output()) ||
        types_[node.output()->id].desc().elements() == 0) {
      continue;
    }
    operations +=
        node.op->Operations(OperandsOf(node), types_[node.output()->id].desc());
  }
  return operations;
}

absl::Status CannotRunAsDeclared(const absl::Status& cause) {
  if (cause.ok()) return cause;
  return {cause.code(),
          absl::StrCat("the model cannot run on the inputs that it declares: ",
                       cause.message())};
}

absl::Status CheckDeclaredShapes(const Graph& graph) {
  const auto has_type = [](const Value* x) { return x->type.has_value(); };
  if (std::ranges::none_of(graph.inputs(), has_type)) return absl::OkStatus();
  for (const Node& node : graph.nodes()) {
    if (has_type(node.output()) ||
        !std::ranges::all_of(node.inputs, has_type)) {
      continue;
    }
    return CannotRunAsDeclared(InNode(
        graph, node, InferOutputs(node.op, graph.OperandsOf(node)).status()));
  }
  return absl::OkStatus();
}

}  // namespace convd
