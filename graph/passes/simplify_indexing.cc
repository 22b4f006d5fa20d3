// Does without the copies of two things that exporters write: a slice that
// takes back a part of a concatenation, and `x[2:5] = y` as a scatter.
#include "graph/ops/cast.h"
#include "graph/ops/concat.h"
#include "graph/ops/constant.h"
#include "graph/ops/scatter.h"
#include "graph/ops/slice.h"
#include "graph/ops/transpose.h"
#include "graph/passes/pass.h"

namespace convd::pass {
namespace {

op::Slice Range(int axis, int64_t start, int64_t end) {
  return {
      {axis}, {static_cast<double>(start)}, {static_cast<double>(end)}, {1}};
}

// Has a slice that lies within one part read that part. A transposition may
// stand between the two.
bool SliceThePart(Graph& graph, Node& node) {
  const auto* slice = node.As<op::Slice>();
  if (slice == nullptr || slice->steps != Shape{1} || !node.measured.empty())
    return false;
  const Value* whole = node.inputs[0];
  int axis = *ResolveAxis(slice->axes[0], whole->type->rank());
  const auto* transpose = whole->From<op::Transpose>();
  if (transpose != nullptr) {
    axis = (*transpose->Order())[axis];
    whole = whole->producer->inputs[0];
  }
  const auto* concat = whole->From<op::Concat>();
  const TensorType& type = *whole->type;
  if (concat == nullptr || *ResolveAxis(concat->axis, type.rank()) != axis ||
      !type.shape[axis].fixed())
    return false;
  const Operands in = graph.OperandsOf(node);
  op::SliceRange range = op::ResolveSlice(in.Integer(slice->starts[0])->value(),
                                          in.Integer(slice->ends[0])->value(),
                                          1, type.shape[axis].value());
  for (Value* part : whole->producer->inputs) {
    const Dim& width = part->type->shape[axis];
    if (!width.fixed() || range.first < 0) return false;
    if (range.first + range.count > width.value()) {
      range.first -= width.value();
      continue;
    }
    if (part->type->element != type.element ||
        part->type->quantization != type.quantization ||
        part->type->constant != type.constant)
      return false;
    const op::Slice inside =
        Range(axis, range.first, range.first + range.count);
    if (transpose == nullptr) {
      graph.Rewrite(node, inside, {part});
    } else {
      graph.Rewrite(node, *transpose, {Inserter(graph, node)(inside, {part})});
    }
    return true;
  }
  return false;
}

// The first row that a scatter replaces, if its indices are constant and name
// one row after another.
std::optional<int64_t> FirstRowOf(const Node& node) {
  const auto* scatter = node.As<op::Scatter>();
  if (scatter == nullptr || scatter->form != op::IndexForm::kTuples ||
      scatter->axis != 0 || scatter->reduction)
    return std::nullopt;
  const auto* constant = node.inputs[1]->From<op::Constant>();
  if (constant == nullptr) return std::nullopt;
  const HostTensor rows = constant->ToHost();
  if (rows.size() == 0 || rows.shape() != Shape{rows.size(), 1} ||
      rows.Number(0) < 0 || rows.Number(0) > kMaxTensorElements)
    return std::nullopt;
  for (int64_t i = 1; i < rows.size(); ++i) {
    if (rows.Number(i) != rows.Number(i - 1) + 1) return std::nullopt;
  }
  return static_cast<int64_t>(rows.Number(0));
}

// Joins the updates with the rows before and after them.
bool JoinTheRows(Graph& graph, Node& node) {
  const std::optional<int64_t> first = FirstRowOf(node);
  if (!first) return false;
  Value* data = node.inputs[0];
  Value* updates = node.inputs[2];
  const Dim& rows = data->type->shape[0];
  const Dim count = node.inputs[1]->type->shape[0];
  const int64_t end = *first + count.value();
  SymbolicShape picked = data->type->shape;
  picked[0] = count;
  if (!rows.fixed() || end > rows.value() || updates->type->shape != picked ||
      updates->type->element != data->type->element ||
      updates->type->quantization || updates->type->constant)
    return false;
  Inserter insert(graph, node);
  std::vector<Value*> parts = {updates};
  if (*first > 0)
    parts.insert(parts.begin(), insert(Range(0, 0, *first), {data}));
  if (end < rows.value())
    parts.push_back(insert(Range(0, end, rows.value()), {data}));
  // A cast to the same type does nothing.
  graph.Rewrite(node,
                parts.size() > 1 ? Operator(op::Concat{0})
                                 : op::Cast{updates->type->element},
                parts);
  return true;
}

}  // namespace

absl::Status SimplifyIndexing(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) {
    if (node.output()->type &&
        (SliceThePart(graph, node) || JoinTheRows(graph, node)))
      ++context.rewrites;
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
