#include "graph/printer.h"

#include "absl/strings/str_join.h"
#include "common/quote.h"
#include "graph/ops/group_norm.h"
#include "graph/ops/layer.h"

namespace convd {
namespace {

std::string Text(const Scalar& scalar, const Graph& graph) {
  if (scalar.known()) return absl::StrCat(scalar.number);
  std::vector<std::string> stack;
  for (const Term& term : scalar.formula) {
    if (const auto* number = std::get_if<double>(&term)) {
      stack.push_back(absl::StrCat(*number));
    } else if (const auto* size = std::get_if<AxisOf>(&term)) {
      stack.push_back(absl::StrCat(Quote(graph.value(size->value).name),
                                   ".shape[", size->axis, "]"));
    } else {
      const auto& row = RowOf(std::get<SizeOperation>(term), kSizeOperations);
      const auto first = stack.end() - row.operands;
      *first = absl::StrCat(row.name, "(",
                            absl::StrJoin(first, stack.end(), ", "), ")");
      stack.erase(first + 1, stack.end());
    }
  }
  return stack[0];
}

std::string Text(const Attribute& attribute, const Graph& graph) {
  if (const auto* text = std::get_if<std::string>(&attribute)) {
    return Quote(*text);
  }
  if (const auto* tensor = std::get_if<ConstantTensor>(&attribute)) {
    return ToString(TypeOf(tensor->desc));
  }
  std::vector<std::string> parts;
  if (const auto* integers = std::get_if<Shape>(&attribute)) {
    for (const int64_t x : *integers) parts.push_back(absl::StrCat(x));
  } else {
    for (const Scalar& x : std::get<Scalars>(attribute)) {
      parts.push_back(Text(x, graph));
    }
  }
  if (parts.size() == 1) return parts[0];
  return absl::StrCat("[", absl::StrJoin(parts, ", "), "]");
}

void AppendName(std::string* text, const Value* value) {
  text->append(Quote(value->name));
}

void AppendDefinition(std::string* text, const Value* value) {
  AppendName(text, value);
  if (value->type) absl::StrAppend(text, ": ", ToString(*value->type));
}

}  // namespace

std::string Describe(const Node& node) {
  std::string text(node.op->name());
  ActivationKind activation = ActivationKind::kIdentity;
  std::string last;
  if (const auto* layer = node.As<op::Layer>()) {
    if (node.inputs.size() > 1) (layer->adds_last() ? last : text) += " + add";
    activation = layer->activation.kind;
  }
  if (const auto* norm = node.As<op::LayerNorm>())
    activation = norm->activation.kind;
  if (const auto* norm = node.As<op::GroupNorm>())
    activation = norm->activation.kind;
  if (activation != ActivationKind::kIdentity)
    absl::StrAppend(&text, " + ", Name(activation));
  return text + last;
}

std::string ToString(const Graph& graph) {
  std::string text = absl::StrCat(
      "inputs ", absl::StrJoin(graph.inputs(), ", ", AppendDefinition), "\n");
  for (const Node& node : graph.nodes()) {
    absl::StrAppend(&text, absl::StrJoin(node.outputs, ", ", AppendDefinition),
                    " = ", node.op->type(), "(",
                    absl::StrJoin(node.inputs, ", ", AppendName), ")");
    for (const auto& [name, attribute] : node.op->attributes()) {
      absl::StrAppend(&text, " ", name, "=", Text(attribute, graph));
    }
    text += '\n';
  }
  return absl::StrCat(text, "outputs ",
                      absl::StrJoin(graph.outputs(), ", ", AppendName), "\n");
}

}  // namespace convd
