// Finds the reshapes in what exporters write, and drops those that undo each
// other. Then other passes and the batch rules can see through them.
//
// PyTorch spells some indexing as a gather, even where every element keeps its
// place. That is so after the global pool of a ConvNeXt, and in the attention
// mask of a transformer.
#include <optional>

#include "common/numbers.h"
#include "graph/ops/concat.h"
#include "graph/ops/constant.h"
#include "graph/ops/expand.h"
#include "graph/ops/gather.h"
#include "graph/ops/range.h"
#include "graph/ops/reshape.h"
#include "graph/passes/pass.h"
#include "graph/passes/patterns.h"

namespace convd::pass {
namespace {

// Of a tensor of indices whose element at (i, j, ...) is i * strides[0] +
// j * strides[1] + ... An axis of size 1 has a stride of 0.
using Strides = SymbolicShape;

std::optional<Strides> StridesOfConstant(const HostTensor& tensor) {
  const Shape& shape = tensor.shape();
  const auto at = [&](int64_t index) {
    return IntegerAt(tensor.data, tensor.desc.type, index);
  };
  if (tensor.size() == 0) return std::nullopt;
  Shape strides(shape.size());
  for (int64_t axis = tensor.rank() - 1, cells = 1; axis >= 0; --axis) {
    if (shape[axis] > 1) strides[axis] = at(cells);
    if (strides[axis] < 0 || strides[axis] > kMaxIndexedAxis)
      return std::nullopt;
    cells *= shape[axis];
  }
  bool is_even = true;
  ForEachElement(shape, [&](int64_t index, const Shape& place) {
    is_even = is_even && at(index) == Dot(place, strides);
  });
  if (!is_even) return std::nullopt;
  return Strides(strides.begin(), strides.end());
}

// Finds the strides of one value, from the nodes that compute it.
class StrideFinder {
 public:
  explicit StrideFinder(const Graph& graph) : graph_(graph) {}

  // NOLINTBEGIN(misc-no-recursion): values_left_ bounds it.
  std::optional<Strides> Of(const Value* value) {
    if (--values_left_ < 0 || !value->type ||
        value->type->element != DataType::kInt64)
      return std::nullopt;
    const SymbolicShape& shape = value->type->shape;
    if (const auto* constant = value->From<op::Constant>())
      return StridesOfConstant(constant->ToHost());
    if (const auto* range = value->From<op::Range>()) {
      const std::optional<Dim> stride = SizeIn(*value->producer, range->step);
      if (!range->start.Is(0) || !stride) return std::nullopt;
      return Strides{shape[0].Is(1) ? 0 : *stride};
    }
    if (const Value* x = InputOf<op::Reshape>(value)) return Reshaped(x, shape);
    if (const Value* x = InputOf<op::Expand>(value)) return Sum({x}, 1, shape);
    if (const auto [a, b] = OperandsOf(value, op::Function::kAdd); b != nullptr)
      return Sum({a, b}, 1, shape);
    const auto [x, y] = OperandsOf(value, op::Function::kMultiply);
    const std::optional<Dim> factor = OnlySizeOf(y);
    return factor ? Sum({x}, *factor, shape) : std::nullopt;
  }

 private:
  // It may only add and drop axes of size 1.
  std::optional<Strides> Reshaped(const Value* x, const SymbolicShape& shape) {
    const std::optional<Strides> own = Of(x);
    if (!own) return std::nullopt;
    Strides strides(shape.size());
    for (size_t from = 0, to = 0; from < own->size(); ++from) {
      if (x->type->shape[from].Is(1)) continue;
      while (to < shape.size() && shape[to].Is(1)) ++to;
      if (to == shape.size() || shape[to] != x->type->shape[from])
        return std::nullopt;
      strides[to++] = (*own)[from];
    }
    return strides;
  }

  // Of `factor` times the sum of `terms`, broadcast to `shape`.
  std::optional<Strides> Sum(std::initializer_list<const Value*> terms,
                             const Dim& factor, const SymbolicShape& shape) {
    Strides strides(shape.size());
    for (const Value* term : terms) {
      const std::optional<Strides> own = Of(term);
      if (!own) return std::nullopt;
      for (size_t from = 0; from < own->size(); ++from) {
        const size_t to = shape.size() - own->size() + from;
        // A free size could turn out to be 1, and be broadcast.
        if (!(*own)[from].Is(0) && term->type->shape[from] != shape[to])
          return std::nullopt;
        strides[to] = strides[to] + factor * (*own)[from];
      }
    }
    return strides;
  }
  // NOLINTEND(misc-no-recursion)

  std::optional<Dim> SizeIn(const Node& node, const Scalar& size) const {
    const absl::StatusOr<Dim> found = graph_.OperandsOf(node).Integer(size);
    return found.ok() ? std::optional(*found) : std::nullopt;
  }

  // The one element of a constant, or of a size that has become a tensor.
  std::optional<Dim> OnlySizeOf(const Value* value) const {
    if (value == nullptr || !Product(value->type->shape).Is(1))
      return std::nullopt;
    if (const Value* x = InputOf<op::Reshape>(value)) value = x;
    if (const auto* constant = value->From<op::Constant>())
      return SizeIn(*value->producer, constant->ToHost().At(0));
    const auto* range = value->From<op::Range>();
    if (range == nullptr) return std::nullopt;
    return SizeIn(*value->producer, range->start);
  }

  const Graph& graph_;
  int values_left_ = 64;
};

// Whether a tensor of `shape` with these strides holds its own row-major
// indices.
bool CountsUp(const Strides& strides, std::span<const Dim> shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis].Is(1) && strides[axis] != Product(shape.subspan(axis + 1)))
      return false;
  }
  return true;
}

// Whether `coordinates`, one tensor for each of the data's first axes, go
// through all cells of those axes in order.
bool VisitInOrder(const Graph& graph, std::span<Value* const> coordinates,
                  const SymbolicShape& data) {
  const SymbolicShape& shape = coordinates[0]->type->shape;
  Strides flat(shape.size());
  for (size_t index = 0; index < coordinates.size(); ++index) {
    const std::optional<Strides> strides =
        StrideFinder(graph).Of(coordinates[index]);
    if (!strides || !SameType(coordinates[index], coordinates[0])) return false;
    Dim last = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Dim& stride = (*strides)[axis];
      if (stride.low() < 0) return false;
      last = last + stride * (shape[axis] - 1);
      flat[axis] = flat[axis] * data[index] + stride;
    }
    if (last + 1 != data[index]) return false;
  }
  return CountsUp(flat, shape);
}

// Empty unless the gather's indices are coordinates on the data's first axes.
std::vector<Value*> CoordinatesOf(const Node& node) {
  const auto* gather = node.As<op::Gather>();
  if (gather == nullptr || gather->axis != 0) return {};
  Value* indices = node.inputs[1];
  if (gather->form == op::IndexForm::kSlices) return {indices};
  const auto* concat = indices->From<op::Concat>();
  if (gather->form != op::IndexForm::kTuples || concat == nullptr) return {};
  const std::vector<Value*>& parts = indices->producer->inputs;
  const bool has_one_each = indices->type->shape.back().Is(std::ssize(parts)) &&
                            parts[0]->type->shape.back().Is(1);
  return has_one_each ? parts : std::vector<Value*>();
}

bool GatherAsReshape(Graph& graph, Node& node) {
  const std::vector<Value*> coordinates = CoordinatesOf(node);
  if (coordinates.empty() ||
      !VisitInOrder(graph, coordinates, node.inputs[0]->type->shape))
    return false;
  Value* x = InputOf<op::Reshape>(node.inputs[0]);
  if (x == nullptr) x = node.inputs[0];
  op::Reshape reshape{.allow_zero = true};
  const SymbolicShape& sizes = x->type->shape;
  for (const Dim& size : node.output()->type->shape) {
    const auto axis =
        static_cast<int>(std::ranges::find(sizes, size) - sizes.begin());
    if (!size.fixed() && axis == x->type->rank()) return false;
    reshape.shape.push_back(size.fixed()
                                ? Scalar::Integer(size.value())
                                : Scalar(Formula{AxisOf{x->id, axis}}));
  }
  graph.Rewrite(node, reshape, {x});
  return true;
}

// Has `node` read the value from which reshapes have led to the same shape.
bool SkipRoundTrips(Graph& graph, Node& node) {
  constexpr int kMostReshapes = 4;
  std::vector<Value*> inputs = node.inputs;
  for (Value*& input : inputs) {
    Value* x = input;
    for (int count = 0; count < kMostReshapes; ++count) {
      x = InputOf<op::Reshape>(x);
      if (SameType(x, input)) input = x;
    }
  }
  if (inputs == node.inputs) return false;
  graph.Rewrite(node, node.op, std::move(inputs));
  return true;
}

}  // namespace

absl::Status SimplifyReshapes(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) {
    if (!node.output()->type) return absl::OkStatus();
    if (GatherAsReshape(graph, node)) ++context.rewrites;
    if (SkipRoundTrips(graph, node)) ++context.rewrites;
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
