// Moves slices up through the nodes that treat each cell of the sliced axis by
// itself, so that those compute only what is read. A vision transformer that
// classifies its first token then runs most of its last block on that token.
//
// The pass goes backwards through the graph, and finds the part of each value
// that its readers need. It then goes forwards and narrows the nodes in place.
// Where a narrowed node reads a value that has more than it needs, it gets a
// slice of that value, which is only a view.
#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <set>

#include "common/status_macros.h"
#include "graph/batching.h"
#include "graph/ops/activation.h"
#include "graph/ops/attention.h"
#include "graph/ops/cast.h"
#include "graph/ops/layer.h"
#include "graph/ops/layer_norm.h"
#include "graph/ops/mat_mul.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reshape.h"
#include "graph/ops/slice.h"
#include "graph/ops/transpose.h"
#include "graph/passes/pass.h"
#include "graph/passes/patterns.h"

namespace convd::pass {
namespace {

// Of a value with a merged axis. Unmerging adds two, and a copy takes six.
constexpr int kMostAxes = 4;

// Some of a value's tokens, as the cells of a sliced axis are called here. A
// reshape may have merged that axis with others, such as the batch, so `axis`
// is laid out as [outer][tokens][inner].
struct Part {
  int axis = 0;
  Dim outer = 1;
  Dim tokens;
  Dim inner = 1;
  int64_t first = 0;  // If `tokens` is free, it may count from the end.
  int64_t count = 1;

  bool is_merged() const { return !outer.Is(1) || !inner.Is(1); }
  Part On(int other_axis) const {
    Part part = *this;
    part.axis = other_axis;
    return part;
  }
  // The same tokens, in a value that has been narrowed to `kept`.
  Part Within(const Part& kept) const {
    return {axis, outer, kept.count, inner, first - kept.first, count};
  }
};

// The least part that has both, if they are of the same tokens.
std::optional<Part> Union(Part a, const Part& b) {
  if (a.axis != b.axis || a.tokens != b.tokens || a.inner != b.inner ||
      (a.first < 0) != (b.first < 0))
    return std::nullopt;
  const int64_t end = std::max(a.first + a.count, b.first + b.count);
  a.first = std::min(a.first, b.first);
  a.count = end - a.first;
  return a;
}

// Narrowing may cost a copy, so it must at least halve the work.
bool IsSmall(const Part& part) {
  return !AlwaysBelow(part.tokens, 2 * part.count);
}

// Has entry `index` of the slice take the part's tokens.
void SetRange(op::Slice& slice, size_t index, const Part& part) {
  const auto end = static_cast<double>(part.first + part.count);
  slice.starts[index] = static_cast<double>(part.first);
  slice.ends[index] = end == 0 ? kPastAnySize : end;
}

// What a node computes once it is narrowed, and from which part of each input.
// An input with no part is needed whole.
struct Narrowed {
  Operator op;
  std::vector<std::optional<Part>> inputs;
};

// The part of a reshape's input that has the elements of `part` of its output.
std::optional<Part> BeforeReshape(const Node& node, Part part) {
  const std::span<const Dim> from = node.inputs[0]->type->shape;
  const std::span<const Dim> to = node.output()->type->shape;
  const Dim stride = part.inner * Product(to.subspan(part.axis + 1));
  for (part.axis = 0; part.axis < std::ssize(from); ++part.axis) {
    const auto inner =
        ExactQuotient(stride, Product(from.subspan(part.axis + 1)));
    const auto outer =
        inner ? ExactQuotient(from[part.axis], part.tokens * *inner)
              : std::nullopt;
    if (!outer) continue;
    part.outer = *outer;
    part.inner = *inner;
    return part;
  }
  return std::nullopt;
}

// Only the size of the part's axis changes, so that the other sizes follow the
// batch as they did.
std::optional<Narrowed> NarrowReshape(const Graph& graph, const Node& node,
                                      const Part& part) {
  const std::optional<Part> before = BeforeReshape(node, part);
  if (!before) return std::nullopt;
  op::Reshape reshape = *node.As<op::Reshape>();
  const SymbolicShape asked = *graph.OperandsOf(node).Integers(reshape.shape);
  // A 0 copies the narrowed size, which is right only on the part's axis.
  if (before->axis < std::ssize(asked) && asked[before->axis].Is(0)) {
    if (before->axis != part.axis) return std::nullopt;
    return Narrowed{reshape, {before}};
  }
  const Dim size = part.outer * part.count * part.inner;
  if (size.fixed() && !asked[part.axis].Is(-1)) {
    reshape.shape[part.axis] = Scalar::Integer(size.value());
  } else if (asked[part.axis].Is(-1) ||
             std::ranges::count(asked, Dim(-1)) == 0) {
    reshape.shape[part.axis] = -1;
  } else {
    return std::nullopt;
  }
  return Narrowed{reshape, {before}};
}

// For each input, its axis whose cell i is all that cell i of the output's
// `axis` depends on. It is negative for an input that has no such axis, and is
// needed whole. Empty if the operator combines the cells along `axis`.
std::vector<int> MatchingAxes(const Node& node, int axis) {
  constexpr int kNone = -1;
  const int rank = node.output()->type->rank();
  std::vector<int> axes;  // As broadcasting lines them up.
  axes.reserve(node.inputs.size());
  for (const Value* x : node.inputs)
    axes.push_back(axis - rank + x->type->rank());
  if (IsOneOf<op::Activation, op::Cast>(node)) return axes;
  if (const auto* map = node.As<op::Elementwise>()) {
    if (map->axis && axes.size() > 1) {
      const int own =
          axes[0] - *ResolveAxis(*map->axis, node.inputs[0]->type->rank());
      axes[1] = own < node.inputs[1]->type->rank() ? own : kNone;
    }
    return axes;
  }
  if (const auto* transpose = node.As<op::Transpose>())
    return {(*transpose->Order())[axis]};
  if (const auto* norm = node.As<op::LayerNorm>()) {
    if (*ResolveAxis(norm->axis, rank) == axis) return {};
    return {axis, kNone, kNone};
  }
  if (const auto* norm = node.As<op::Normalization>()) {
    if (std::ranges::count(*norm->Axes(rank), axis) > 0) return {};
    return axes;
  }
  if (const auto* layer = node.As<op::Layer>()) {
    if (axis != 0 || rank != FilterShapeOf(*layer).rank + 2) return {};
    axes[0] = 0;
    return axes;
  }
  const bool is_attention = node.As<op::Attention>() != nullptr;
  const bool multiplies_matrices = node.As<op::MatMul>() != nullptr &&
                                   node.inputs[0]->type->rank() > 1 &&
                                   node.inputs[1]->type->rank() > 1;
  if ((!is_attention && !multiplies_matrices) || axis == rank - 1) return {};
  // Each row needs all of the second matrix, or all keys and values.
  if (axis == rank - 2) axes[1] = axes[is_attention ? 2 : 1] = kNone;
  return axes;
}

// Nothing if the node cannot compute `part` of its output by itself.
std::optional<Narrowed> Narrow(const Graph& graph, const Node& node,
                               const Part& part) {
  if (node.As<op::Reshape>() != nullptr)
    return NarrowReshape(graph, node, part);
  const std::vector<int> axes = MatchingAxes(node, part.axis);
  if (axes.empty()) return std::nullopt;
  Narrowed narrowed{node.op, std::vector<std::optional<Part>>(axes.size())};
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i] < 0) continue;
    const Dim& size = node.inputs[i]->type->shape[axes[i]];
    if (size.Is(1)) continue;
    // Another free size may be broadcast in some requests only.
    if (size != node.output()->type->shape[part.axis]) return std::nullopt;
    narrowed.inputs[i] = part.On(axes[i]);
  }
  return narrowed;
}

// The first small part that a slice takes, and the entry that takes it.
std::optional<std::pair<Part, size_t>> PartOfSlice(const Graph& graph,
                                                   const Node& node) {
  const op::Slice& slice = *node.As<op::Slice>();
  const Operands in = graph.OperandsOf(node);
  for (size_t i = 0; i < slice.axes.size(); ++i) {
    const int axis = *ResolveAxis(slice.axes[i], in[0].rank());
    const Dim& tokens = in[0].shape[axis];
    const Dim& count = node.output()->type->shape[axis];
    if (slice.steps[i] != 1 || !slice.starts[i].known() ||
        !slice.ends[i].known() || !count.fixed())
      continue;
    int64_t first = in.Integer(slice.starts[i])->value();
    if (first < 0 && tokens.fixed())
      first = std::max<int64_t>(first + tokens.value(), 0);
    // Some requests would clamp this start.
    if (static_cast<double>(first) < -tokens.low()) continue;
    const Part part{
        .axis = axis, .tokens = tokens, .first = first, .count = count.value()};
    if (IsSmall(part)) return std::pair(part, i);
  }
  return std::nullopt;
}

// Whether the node has types, and none of its tensors can be empty.
bool HasElements(const Node& node) {
  const auto has_elements = [](const Value* x) {
    return x->type && Product(x->type->shape).low() >= 1;
  };
  return std::ranges::all_of(node.inputs, has_elements) &&
         std::ranges::all_of(node.outputs, has_elements);
}

class Hoister {
 public:
  Hoister(Graph& graph, PassContext& context)
      : graph_(graph), context_(context) {}

  // Decides whether to narrow `node`, once that is decided for all its readers.
  void Plan(const Node& node) {
    std::optional<Narrowed> narrowed;
    if (HasElements(node) && node.As<op::Slice>() != nullptr) {
      if (const auto taken = PartOfSlice(graph_, node)) {
        narrowed = Narrowed{node.op, {taken->first}};
        slices_.emplace(&node, *taken);
      }
    } else if (HasElements(node) && !node.inputs.empty()) {
      narrowed = NarrowToNeeds(node);
    }
    for (size_t i = 0; i < node.inputs.size(); ++i)
      needs_[node.inputs[i]].Add(narrowed ? narrowed->inputs[i] : std::nullopt);
    for (const Formula& formula :
         FormulasOf(narrowed ? narrowed->op : node.op)) {
      for (const Term& term : formula) {
        if (const auto* size = std::get_if<AxisOf>(&term))
          NoteMeasured(graph_.value(size->value), size->axis);
      }
    }
    if (narrowed && !slices_.contains(&node))
      narrowed_.emplace(&node, *std::move(narrowed));
  }

  // Carries out the plan for `node`, once that is done for all its producers.
  absl::Status Apply(Node& node) {
    if (const auto slice = slices_.find(&node); slice != slices_.end()) {
      const auto& [part, index] = slice->second;
      const Part* kept = KeptOf(node.inputs[0]);
      if (kept == nullptr) return absl::OkStatus();
      op::Slice rest = *node.As<op::Slice>();
      SetRange(rest, index, part.Within(*kept));
      graph_.Rewrite(node, rest, node.inputs);
    } else if (const auto own = narrowed_.find(&node); own != narrowed_.end()) {
      Inserter insert(graph_, node);
      std::vector<Value*> inputs = node.inputs;
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (const std::optional<Part>& part = own->second.inputs[i])
          inputs[i] = Take(inputs[i], *part, insert);
      }
      graph_.Rewrite(node, own->second.op, std::move(inputs));
      ++context_.rewrites;
    } else {
      return absl::OkStatus();
    }
    return graph_.Infer(node);
  }

 private:
  // What the readers of one value need of it.
  struct Needs {
    void Add(const std::optional<Part>& more) {
      const std::optional<Part> both =
          more && part ? Union(*part, *more) : more;
      if (both) part = both;
      is_whole = is_whole || !both;
    }

    std::optional<Part> part;
    bool is_whole = false;
    std::set<int> measured_axes;  // Their sizes must stay.
  };

  void NoteMeasured(const Value& value, int axis) {
    const bool from_end = axis < 0 && value.type;
    needs_[&value].measured_axes.insert(from_end ? axis + value.type->rank()
                                                 : axis);
  }

  std::optional<Narrowed> NarrowToNeeds(const Node& node) {
    const Needs& needs = needs_[node.output()];
    if (!needs.part || !IsSmall(*needs.part)) return std::nullopt;
    std::optional<Narrowed> narrowed = Narrow(graph_, node, *needs.part);
    std::string_view reason;
    if (needs.is_whole || node.output()->is_output) {
      reason = "the rest of its result is needed too";
    } else if (needs.measured_axes.contains(needs.part->axis)) {
      reason = "the size of the sliced axis is needed";
    } else if (!narrowed || !CanTakeInputs(node, *narrowed)) {
      reason = "it cannot compute that part of its result alone";
    } else {
      return narrowed;
    }
    context_.Decline(node, reason);
    return std::nullopt;
  }

  bool CanTakeInputs(const Node& node, const Narrowed& narrowed) const {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const std::optional<Part>& part = narrowed.inputs[i];
      if (part && part->is_merged() &&
          (node.inputs[i]->type->rank() > kMostAxes || !UnmergedSizes(*part)))
        return false;
    }
    return true;
  }

  // Null unless the value is narrowed.
  const Part* KeptOf(const Value* value) const {
    return narrowed_.contains(value->producer) ? &*needs_.at(value).part
                                               : nullptr;
  }

  // A number, or the size of an axis of the graph's inputs, or else -1.
  Scalar ScalarOf(const Dim& size) const {
    if (size.fixed()) return Scalar::Integer(size.value());
    for (const Value* input : graph_.inputs()) {
      for (int axis = 0; input->type && axis < input->type->rank(); ++axis) {
        if (input->type->shape[axis] == size)
          return Scalar(Formula{AxisOf{input->id, axis}});
      }
    }
    return -1;
  }

  // The part's outer, tokens and inner, as a reshape takes them.
  std::optional<Scalars> UnmergedSizes(const Part& part) const {
    Scalars sizes = {ScalarOf(part.outer), ScalarOf(part.tokens),
                     ScalarOf(part.inner)};
    const auto open = std::ranges::count(sizes, Scalar(-1));
    if (open > 1) return std::nullopt;
    if (open == 0) sizes[0] = -1;
    return sizes;
  }

  // A view of `part` of x, which may have been narrowed already.
  Value* Take(Value* x, Part part, Inserter& insert) const {
    if (const Part* kept = KeptOf(x)) {
      if (kept->count == part.count) return x;
      part = part.Within(*kept);
    }
    // In a graph for one sample, a first axis may hold a batch all the same.
    const bool unmerges =
        part.is_merged() || (part.axis == 0 && IsForOneSample(graph_) &&
                             x->type->rank() <= kMostAxes);
    op::Slice slice{{part.axis + (unmerges ? 1 : 0)}, {0}, {0}, {1}};
    SetRange(slice, 0, part);
    if (!unmerges) return insert(slice, {x});
    // A reshape of x, with `sizes` in place of the part's axis.
    const auto reshape = [&](const Scalars& sizes) {
      Scalars shape(part.axis, 0);
      shape.insert(shape.end(), sizes.begin(), sizes.end());
      for (int axis = part.axis + 1; axis < x->type->rank(); ++axis)
        shape.emplace_back(Formula{AxisOf{x->id, axis}});
      return op::Reshape{shape};
    };
    Value* unmerged = insert(reshape(*UnmergedSizes(part)), {x});
    return insert(reshape({-1}), {insert(slice, {unmerged})});
  }

  Graph& graph_;
  PassContext& context_;
  std::map<const Value*, Needs> needs_;
  // The slices that take a small part, as PartOfSlice gives it.
  std::map<const Node*, std::pair<Part, size_t>> slices_;
  std::map<const Node*, Narrowed> narrowed_;
};

}  // namespace

absl::Status HoistSlices(Graph& graph, PassContext& context) {
  Hoister hoister(graph, context);
  for (const Node& node : std::views::reverse(graph.nodes()))
    hoister.Plan(node);
  return ForEachNode(graph, [&](Node& node) { return hoister.Apply(node); });
}

}  // namespace convd::pass
