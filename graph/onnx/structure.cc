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

const Converter* FindConverter(const onnx::NodeProto& node) {
  if (!IsStandard(node.domain())) return nullptr;
  for (const auto list : {AttentionConverters(), LayerConverters(),
                          MathConverters(), ShapeConverters()}) {
    const auto found =
        std::ranges::find(list, node.op_type(), &Converter::type);
    if (found != list.end()) return &*found;
  }
  return nullptr;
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

absl::Status CheckOperators(const onnx::GraphProto& graph) {
  std::set<std::string_view> data;  // What depends on an input's values.
  for (const auto* input : InputsOf(graph)) data.insert(input->name());
  std::set<std::string> unsupported;
  for (const onnx::NodeProto& node : graph.node()) {
    if (node.output().empty()) continue;
    const bool reads_data =
        node.op_type() != "Shape" && node.op_type() != "Size" &&
        std::ranges::any_of(node.input(), [&](const std::string& name) {
          return !name.empty() && data.contains(name);
        });
    if (reads_data) data.insert(node.output().begin(), node.output().end());
    const Converter* converter = FindConverter(node);
    if (converter == nullptr) {
      unsupported.insert(Quote(IsStandard(node.domain())
                                   ? node.op_type()
                                   : node.domain() + "." + node.op_type()));
    } else if (converter->constants_only && reads_data) {
      unsupported.insert(Quote(node.op_type()) +
                         " (supported only on shapes and constants)");
    }
  }
  if (unsupported.empty()) return absl::OkStatus();
  return absl::UnimplementedError(
      absl::StrCat("the model has operators that convd does not support: ",
                   absl::StrJoin(unsupported, ", ")));
}

void SortNodes(onnx::GraphProto& graph) {
  std::map<std::string, std::vector<int>> readers;
  for (const onnx::NodeProto& node : graph.node()) {
    for (const std::string& name : node.output()) readers[name];
  }
  readers.erase("");
  std::vector<int> missing(graph.node_size());
  std::set<int> ready;
  for (int index = 0; index < graph.node_size(); ++index) {
    for (const std::string& name : graph.node(index).input()) {
      if (const auto made = readers.find(name); made != readers.end()) {
        made->second.push_back(index);
        ++missing[index];
      }
    }
    if (missing[index] == 0) ready.insert(index);
  }
  // Only the pointers are reordered, so no message is copied out of its arena.
  const auto nodes = graph.mutable_node()->pointer_begin();
  std::vector<onnx::NodeProto*> sorted;
  while (!ready.empty()) {
    sorted.push_back(nodes[ready.extract(ready.begin()).value()]);
    for (const std::string& name : sorted.back()->output()) {
      for (const int reader : std::exchange(readers[name], {})) {
        if (--missing[reader] == 0) ready.insert(reader);
      }
    }
  }
  for (int index = 0; index < graph.node_size(); ++index) {
    if (missing[index] > 0) sorted.push_back(nodes[index]);
  }
  std::copy(sorted.begin(), sorted.end(), nodes);
}

void DropUnusedNodes(onnx::GraphProto& graph) {
  std::set<std::string_view> needed;
  for (const auto& output : graph.output()) needed.insert(output.name());
  const auto is_needed = [&](const std::string& name) {
    return !name.empty() && needed.contains(name);
  };
  for (onnx::NodeProto& node : std::views::reverse(*graph.mutable_node())) {
    if (std::ranges::any_of(node.output(), is_needed)) {
      needed.insert(node.input().begin(), node.input().end());
    } else {
      node.Clear();
    }
  }
}

std::map<std::string_view, int> CountReads(const onnx::GraphProto& graph) {
  std::map<std::string_view, int> reads;
  for (const onnx::NodeProto& node : graph.node()) {
    for (const std::string& name : node.input()) ++reads[name];
  }
  for (const auto& output : graph.output()) ++reads[output.name()];
  return reads;
}

absl::StatusOr<int64_t> OpsetOf(const onnx::ModelProto& model) {
  for (const auto& opset : model.opset_import()) {
    if (!IsStandard(opset.domain())) continue;
    if (opset.version() < 1) {
      return Invalid("the model's opset is ", opset.version(),
                     ", but must be at least 1");
    }
    if (opset.version() <= kLastOpset) return opset.version();
    return absl::UnimplementedError(
        absl::StrCat("the model's opset is ", opset.version(),
                     ", and convd reads up to ", kLastOpset));
  }
  // It comes last in a file, so one that lost its end can still parse.
  return Invalid(
      "the model has no opset_import for ONNX's own operators: the file may be "
      "cut short");
}

}  // namespace convd::importer
