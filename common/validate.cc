#include "common/validate.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "common/invalid.h"
#include "common/layer_rules.h"
#include "common/status_macros.h"

namespace convd {
namespace {

// Of a graph or a node.
constexpr int kMaxInputs = 1024;

absl::Status CheckLengths(std::string_view fields, size_t axes,
                          std::initializer_list<size_t> lengths) {
  for (const size_t length : lengths) {
    if (length != axes) {
      return Invalid("axes has ", axes, " values, so ", fields,
                     " must have as many, and not ", length);
    }
  }
  return absl::OkStatus();
}

// The rules of each operation that hold for every shape.
struct Rules {
  absl::Status operator()(const Layer& layer) const {
    return ValidateLayer(layer);
  }
  absl::Status operator()(const Activation& activation) const {
    return CheckActivation(activation);
  }
  absl::Status operator()(const op::Literal& literal) const {
    return ValidateTensor(literal.desc, "constant");
  }
  absl::Status operator()(const op::Pool& pool) const {
    if (pool.window.size() > 3) {
      return Invalid("window is ", ToString(pool.window),
                     ", but a pool has at most 3 spatial axes");
    }
    RETURN_IF_ERROR(CheckList("window", pool.window, pool.window.size(), 1));
    return CheckWindow(pool, pool.window.size());
  }
  absl::Status operator()(const op::Normalization& norm) const {
    if (norm.epsilon >= 0) return absl::OkStatus();
    return Invalid("epsilon is ", norm.epsilon, ", but must be at least 0");
  }
  absl::Status operator()(const op::LocalResponseNorm& norm) const {
    return CheckList("size", {norm.size}, 1, 1);
  }
  absl::Status operator()(const op::Reduction& reduction) const {
    if (!reduction.finds_index() || reduction.axes.size() == 1) {
      return absl::OkStatus();
    }
    return Invalid("axes is ", ToString(reduction.axes),
                   ", but an index is found along one axis");
  }
  absl::Status operator()(const op::Slice& slice) const {
    for (const int64_t step : slice.steps) {
      if (step == 0) return Invalid("steps has 0, which does not advance");
    }
    if (!slice.split_totals.empty()) {
      RETURN_IF_ERROR(CheckLengths("split_totals", slice.axes.size(),
                                   {slice.split_totals.size()}));
    }
    return CheckLengths(
        "starts, ends and steps", slice.axes.size(),
        {slice.starts.size(), slice.ends.size(), slice.steps.size()});
  }
  absl::Status operator()(const op::Pad& pad) const {
    return CheckLengths("before and after", pad.axes.size(),
                        {pad.before.size(), pad.after.size()});
  }
  absl::Status operator()(const op::Resize& resize) const {
    const bool crops = resize.coordinates == op::Coordinates::kCropAndResize;
    if (resize.region.size() != (crops ? 2 * resize.axes.size() : 0)) {
      return Invalid("region has ", resize.region.size(),
                     " values, but needs two for each axis to crop, and "
                     "otherwise none");
    }
    const size_t sizes = resize.sizes.size();
    const size_t scales = resize.scales.size();
    return CheckLengths(
        "sizes or scales", resize.axes.size(),
        {sizes > 0 ? sizes : scales, scales > 0 ? scales : sizes});
  }
  absl::Status operator()(const op::DepthToSpace& shuffle) const {
    return CheckList("block", {shuffle.block}, 1, 1);
  }
  absl::Status operator()(const auto& /*other*/) const {
    return absl::OkStatus();
  }
};

// `values` is the number of those before the node.
absl::Status CheckNode(const Node& node, int64_t values) {
  for (const auto* inputs : {&node.inputs, &node.shape_inputs}) {
    for (const int input : *inputs) {
      if (input < 0 || input >= values) {
        return Invalid("inputs must name graph inputs or earlier nodes");
      }
    }
  }
  const auto [least, most] = InputCounts(node.operation);
  const int64_t count = std::ssize(node.inputs);
  if (count < least || count > std::min(most, kMaxInputs)) {
    return Invalid(
        "inputs has ", count, " names, but ", Name(node.operation), " takes ",
        least,
        most > least ? absl::StrCat(" to ", std::min(most, kMaxInputs)) : "");
  }
  return std::visit(Rules{}, node.operation);
}

}  // namespace

absl::Status InNode(const Graph& graph, size_t node, absl::Status status) {
  if (status.ok() || graph.nodes.size() == 1) return status;
  const Node& at = graph.nodes[node];
  return {status.code(),
          absl::StrCat("nodes[", node, "]: ", status.message(), " (in ",
                       Name(at.operation), " ", at.label, ")")};
}

absl::Status ValidateGraph(const Graph& graph) {
  if (graph.input_count < 1 || graph.nodes.empty() || graph.outputs.empty()) {
    return Invalid("a graph needs at least one input, one node and one output");
  }
  if (graph.input_count > kMaxInputs) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the graph has ", graph.input_count,
                     " inputs, which passes the limit of ", kMaxInputs));
  }
  int64_t values = graph.input_count;
  for (size_t index = 0; index < graph.nodes.size(); ++index, ++values) {
    RETURN_IF_ERROR(
        InNode(graph, index, CheckNode(graph.nodes[index], values)));
  }
  std::set<int> seen;
  for (const int output : graph.outputs) {
    if (output < graph.input_count || output >= values ||
        !seen.insert(output).second) {
      return Invalid("outputs must name distinct nodes");
    }
  }
  return absl::OkStatus();
}

absl::Status ValidateModel(const Model& model) {
  const Graph& graph = model.graph;
  RETURN_IF_ERROR(ValidateGraph(graph));
  if (model.constants.size() != graph.nodes.size()) {
    return Invalid("every node needs its constants");
  }
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    Layer holder;
    const Operation& operation = graph.nodes[node].operation;
    if (const auto* literal = std::get_if<op::Literal>(&operation)) {
      holder.constants[Slot::kWeights] = literal->desc;
    }
    const Layer* layer = graph.nodes[node].layer();
    RETURN_IF_ERROR(InNode(graph, node,
                           CheckConstants(layer != nullptr ? *layer : holder,
                                          model.constants[node])));
  }
  return absl::OkStatus();
}

}  // namespace convd
