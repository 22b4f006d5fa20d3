// Carries out Graph::compute_float16. It rounds float32 weights to float16,
// casts what those layers read, and casts back the outputs that come from them.
//
// These stay in float32: biases; the steps before the first layer; a layer
// whose weights float16 cannot hold; what an operator's Precision wants exact,
// back to and including the nearest layers; and a result that could overflow,
// up to the next layer.
#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "common/numbers.h"
#include "common/status_macros.h"
#include "graph/ops/cast.h"
#include "graph/ops/constant.h"
#include "graph/ops/elementwise.h"
#include "graph/passes/layers.h"
#include "graph/passes/magnitudes.h"
#include "graph/passes/pass.h"

namespace convd::pass {
namespace {

// Rounds float32 weights to float16 if they fit, and says whether they did.
absl::StatusOr<bool> NarrowWeights(op::Layer& layer, double gain,
                                   const PassContext& context) {
  absl::Cord weights = *layer.data[Slot::kWeights];
  const auto bytes = static_cast<int64_t>(weights.size());
  MemoryReservation flat_copy(context.meter);
  if (!weights.TryFlat()) RETURN_IF_ERROR(flat_copy.Add(bytes));
  const std::string_view wide = weights.Flatten();
  if (!FitsFloat16(ProblemOf(layer), wide, {}, gain)) return false;
  MemoryReservation memory(context.meter);
  RETURN_IF_ERROR(memory.Add(bytes / 2));
  const TensorDesc desc{DataType::kFloat16,
                        layer.constants[Slot::kWeights]->shape};
  std::string narrow(desc.bytes(), '\0');
  for (int64_t i = 0, end = desc.elements(); i < end; ++i) {
    SetNumber(narrow, desc.type, i, NumberAt(wide, DataType::kFloat32, i));
  }
  layer.Set(Slot::kWeights,
            {desc, Metered(absl::Cord(std::move(narrow)), std::move(memory))});
  return true;
}

// The values that must not be rounded.
std::set<const Value*> FindExactValues(const Graph& graph) {
  std::set<const Value*> exact;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    const std::vector<int> own = node.op->precision(node).exact_inputs;
    const bool is_layer = node.As<op::Layer>() != nullptr;
    if (is_layer && !own.empty()) exact.insert(node.output());
    const bool gives_exact = std::ranges::any_of(
        node.outputs, [&](const Value* x) { return exact.contains(x); });
    // A layer's second input is added to its result, and may be the epsilon.
    for (int input = is_layer ? 1 : 0; input < std::ssize(node.inputs);
         ++input) {
      if (gives_exact || std::ranges::count(own, input) > 0) {
        exact.insert(node.inputs[input]);
      }
    }
  }
  return exact;
}

// Whether it brings in a constant that float16 would make infinite, such as the
// lowest float32 with which attention's scores are masked.
bool HasHugeOperand(const Node& node) {
  using enum op::Function;
  const auto* map = node.As<op::Elementwise>();
  return map != nullptr && map->kind != kMinimum && map->kind != kMaximum &&
         map->kind != kDivide &&
         std::ranges::any_of(node.inputs, [](const Value* x) {
           return MagnitudesOf(x).value_or(Magnitudes()).most >=
                  kFloat16Overflows;
         });
}

// Goes through the nodes in order. It does not rely on the values' types, which
// are missing where a graph declares none.
class Narrowing {
 public:
  Narrowing(Graph& graph, PassContext& context)
      : graph_(graph),
        context_(context),
        exact_(FindExactValues(graph)),
        gains_(FindGains(graph)) {}

  absl::Status Visit(Node& node) {
    Inserter insert(graph_, node);
    const Precision precision = node.op->precision(node);
    Operator op = node.op;
    std::vector<Value*> inputs = node.inputs;
    bool narrows = false;
    if (const auto* layer = node.As<op::Layer>();
        layer != nullptr &&
        layer->constants[Slot::kWeights]->type == DataType::kFloat32) {
      ASSIGN_OR_RETURN(narrows, Narrow(node, op));
      // A layer computes in the type of its input.
      if (!narrows) inputs[0] = Widened(inputs[0], insert);
    }
    const bool overflows = precision.overflows || HasHugeOperand(node);
    bool any_narrow = narrows;
    bool all_narrow = true;
    for (Value*& input : inputs) {
      if (overflows && narrowed_.contains(input)) {
        input = Widened(input, insert);
      }
      if (narrows && !half_.contains(input)) {
        half_[input] = insert(op::Cast{DataType::kFloat16}, {input});
      }
      const bool narrow = narrowed_.contains(input);
      const bool half = half_.contains(input) && (narrows || narrow);
      any_narrow = any_narrow || narrow;
      all_narrow =
          all_narrow && (half || input->From<op::Constant>() != nullptr);
      if (half) input = half_[input];
    }
    graph_.Rewrite(node, std::move(op), std::move(inputs));
    if (!any_narrow || precision.sets_type) return absl::OkStatus();
    for (Value* output : std::vector(node.outputs)) {
      if (output->type && !IsReal(output->type->element)) continue;
      // An output of the graph leaves it as float32.
      Value* own = output->is_output ? graph_.InsertBehind(
                                           output, op::Cast{DataType::kFloat32})
                                     : output;
      narrowed_.insert(output);
      if (all_narrow) half_[output] = own;
    }
    return absl::OkStatus();
  }

 private:
  // Replaces `op`, the layer of `node`, and says whether it did.
  absl::StatusOr<bool> Narrow(const Node& node, Operator& op) {
    if (exact_.contains(node.output())) {
      context_.Decline(node, "what follows needs its result unrounded");
      return false;
    }
    op::Layer layer = *node.As<op::Layer>();
    const double gain = layer.constants[Slot::kWeightScales]
                            ? kUnbounded
                            : gains_.at(node.output());
    ASSIGN_OR_RETURN(const bool fits, NarrowWeights(layer, gain, context_));
    if (!fits) context_.Decline(node, "float16 cannot hold its weights");
    op = layer;
    return fits;
  }

  Value* Widened(Value* x, Inserter& insert) {
    const bool half = narrowed_.contains(x) && half_.contains(x);
    return insert(op::Cast{DataType::kFloat32}, {half ? half_[x] : x});
  }

  Graph& graph_;
  PassContext& context_;
  const std::set<const Value*> exact_;
  const Gains gains_;
  std::set<const Value*> narrowed_;  // float32 as written, and now perhaps not.
  std::map<const Value*, Value*> half_;  // The same numbers, in float16.
};

}  // namespace

absl::Status ComputeInFloat16(Graph& graph, PassContext& context) {
  if (!std::exchange(graph.compute_float16, false)) return absl::OkStatus();
  ++context.rewrites;
  Narrowing narrowing(graph, context);
  return ForEachNode(graph, [&](Node& node) { return narrowing.Visit(node); });
}

}  // namespace convd::pass
