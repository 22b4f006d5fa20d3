#include "graph/onnx/structure.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/quote.h"

namespace convd::importer {
namespace {

constexpr int64_t kLastOpset = 26;

bool IsStandard(const std::string& domain) {
  return domain.empty() || domain == "ai.onnx";
}

}  // namespace

std::string TypeOf(const onnx::NodeProto& node) {
  return IsStandard(node.domain()) ? node.op_type()
                                   : node.domain() + "." + node.op_type();
}

std::vector<std::string_view> NamesReadBy(const onnx::NodeProto& node) {
  std::vector<std::string_view> names(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    std::set<std::string_view> own;
    const auto read = [&](std::string_view name) {
      if (!own.contains(name)) names.push_back(name);
    };
    for (const auto& input : attribute.g().input()) own.insert(input.name());
    for (const auto& tensor : attribute.g().initializer())
      own.insert(tensor.name());
    for (const onnx::NodeProto& inner : attribute.g().node()) {
      std::ranges::for_each(NamesReadBy(inner), read);
      own.insert(inner.output().begin(), inner.output().end());
    }
    for (const auto& output : attribute.g().output()) read(output.name());
  }
  std::erase(names, "");
  return names;
}

Shape DeclaredShape(const onnx::ValueInfoProto& info) {
  Shape shape;
  for (const auto& dim : info.type().tensor_type().shape().dim()) {
    shape.push_back(dim.dim_value() > 0 ? dim.dim_value() : -1);
  }
  return shape;
}

absl::StatusOr<TensorDesc> DeclaredDesc(const onnx::ValueInfoProto& info) {
  const auto& tensor = info.type().tensor_type();
  if (!tensor.has_shape() || tensor.shape().dim_size() > kMaxRank) {
    return Invalid("it must be a tensor with a shape of at most ", kMaxRank,
                   " axes, whose sizes may be symbolic");
  }
  ASSIGN_OR_RETURN(const DataType type, TypeOfOnnx(tensor.elem_type()));
  if (type == DataType::kFloat64) {
    return absl::UnimplementedError(
        "it is float64, which no operator takes; export the model in float32");
  }
  TensorDesc least{type, DeclaredShape(info)};
  std::ranges::replace(least.shape, -1, 1);
  RETURN_IF_ERROR(ValidateTensor(least, "input"));
  return TensorDesc{type, DeclaredShape(info)};
}

std::vector<const onnx::ValueInfoProto*> InputsOf(
    const onnx::GraphProto& graph) {
  std::set<std::string_view> constants;
  for (const auto& tensor : graph.initializer())
    constants.insert(tensor.name());
  std::vector<const onnx::ValueInfoProto*> inputs;
  for (const auto& input : graph.input()) {
    if (!constants.contains(input.name())) inputs.push_back(&input);
  }
  return inputs;
}

void SortNodes(onnx::GraphProto& graph) {
  std::map<std::string_view, std::vector<int>> readers;
  for (const onnx::NodeProto& node : graph.node()) {
    for (const std::string& name : node.output()) readers[name];
  }
  readers.erase("");
  std::vector<int> missing(graph.node_size());
  // Constants come first, so that a converter can look ahead at their values.
  std::set<std::pair<bool, int>> ready;
  const auto make_ready = [&](int index) {
    ready.emplace(graph.node(index).op_type() != "Constant", index);
  };
  for (int index = 0; index < graph.node_size(); ++index) {
    for (const std::string_view name : NamesReadBy(graph.node(index))) {
      if (const auto made = readers.find(name); made != readers.end()) {
        made->second.push_back(index);
        ++missing[index];
      }
    }
    if (missing[index] == 0) make_ready(index);
  }
  // Only the pointers are reordered, so no message is copied out of its arena.
  const auto nodes = graph.mutable_node()->pointer_begin();
  std::vector<onnx::NodeProto*> sorted;
  while (!ready.empty()) {
    sorted.push_back(nodes[ready.extract(ready.begin()).value().second]);
    for (const std::string& name : sorted.back()->output()) {
      for (const int reader : std::exchange(readers[name], {})) {
        if (--missing[reader] == 0) make_ready(reader);
      }
    }
  }
  for (int index = 0; index < graph.node_size(); ++index) {
    if (missing[index] > 0) sorted.push_back(nodes[index]);
  }
  std::copy(sorted.begin(), sorted.end(), nodes);
}

void MergeNonZeros(onnx::GraphProto& graph) {
  std::map<std::string, std::string> results;  // By the input.
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (TypeOf(node) != "NonZero" || node.input_size() != 1 ||
        node.output_size() != 1 || node.output(0).empty())
      continue;
    const auto [earlier, is_first] =
        results.try_emplace(node.input(0), node.output(0));
    if (is_first) continue;
    node.set_op_type("Identity");
    node.set_input(0, earlier->second);
  }
}

void DropUnusedNodes(onnx::GraphProto& graph) {
  std::set<std::string_view> needed;
  for (const auto& output : graph.output()) needed.insert(output.name());
  const auto is_needed = [&](const std::string& name) {
    return !name.empty() && needed.contains(name);
  };
  for (onnx::NodeProto& node : std::views::reverse(*graph.mutable_node())) {
    if (std::ranges::any_of(node.output(), is_needed)) {
      for (const std::string_view name : NamesReadBy(node)) needed.insert(name);
    } else {
      node.Clear();
    }
  }
}

std::map<std::string_view, int> CountReads(const onnx::GraphProto& graph) {
  std::map<std::string_view, int> reads;
  for (const onnx::NodeProto& node : graph.node()) {
    for (const std::string_view name : NamesReadBy(node)) ++reads[name];
  }
  for (const auto& output : graph.output()) ++reads[output.name()];
  return reads;
}

std::optional<int64_t> FindOpset(
    const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>&
        imports) {
  for (const auto& opset : imports) {
    if (IsStandard(opset.domain())) return opset.version();
  }
  return std::nullopt;
}

absl::StatusOr<int64_t> CheckOpset(int64_t version) {
  if (version < 1)
    return Invalid("the model's opset is ", version,
                   ", but must be at least 1");
  if (version <= kLastOpset) return version;
  return absl::UnimplementedError(absl::StrCat("the model's opset is ", version,
                                               ", and convd reads up to ",
                                               kLastOpset));
}

absl::StatusOr<int64_t> OpsetOf(const onnx::ModelProto& model) {
  if (const auto version = FindOpset(model.opset_import()))
    return CheckOpset(*version);
  // It comes last in a file, so one that lost its end can still parse.
  return Invalid(
      "the model has no opset_import for ONNX's own operators: the file may be "
      "cut short");
}

}  // namespace convd::importer
