// Each count of a selection's indices needs a plan for the stage that follows,
// and making one takes longer than running it. So this pass has the selection
// give more indices, where that changes no result: see padded_rows.h.
//
// If the count has a small bound, the selection gives that many, and ends no
// stage. Otherwise the count is rounded up, so that a few plans serve all.
#include <set>

#include "graph/ops/arg_sort.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/gather.h"
#include "graph/ops/read_size.h"
#include "graph/ops/reshape.h"
#include "graph/ops/slice.h"
#include "graph/passes/padded_rows.h"
#include "graph/passes/pass.h"

namespace convd::pass {
namespace {

constexpr double kSmallBound = 1024;

Scalar SizeOf(const Value* x, int axis) {
  return Scalar(Formula{AxisOf{x->id, axis}});
}

op::Slice FirstRows(int axis, const Scalar& count) {
  return {{axis}, {0}, {count}, {1}};
}

double BoundOf(const Selection& selection) {
  return selection.read_size->output()->type->shape[0].high();
}

// Empty if padding pays.
std::string_view ReasonToDecline(const Selection& selection,
                                 const PaddedRows& rows) {
  bool gathers = false;
  for (const auto& [value, axis] : rows.axes) {
    gathers = gathers || value->From<op::Gather>() != nullptr;
    if (!value->is_output) continue;
    if (BoundOf(selection) > kSmallBound)
      return "to cut an output's padding would take one more stage";
    if (!value->users.empty()) return "a padded output is read again";
  }
  return gathers ? "" : "nothing is gathered by its indices";
}

void AddFills(Graph& graph, const Selection& selection,
              const PaddedRows& rows) {
  Value* is_real = nullptr;  // For each index: the others pick a false.
  // The cast and the sort of a selection must go on reading one mask.
  std::map<std::pair<const Value*, double>, Value*> filled;
  for (const auto& [node, input, number] : rows.fills) {
    Inserter insert(graph, *node);
    if (is_real == nullptr)
      is_real =
          insert(op::Gather{}, {selection.mask, selection.sort->output()});
    std::vector<Value*> inputs = node->inputs;
    Value* x = inputs[input];
    Value*& result = filled[{x, number}];
    if (result == nullptr) {
      const int axis = rows.axes.at(x);
      Scalars column(x->type->rank() - axis, 1);
      column[0] = SizeOf(x, axis);
      Value* keeps = insert(op::Reshape{column},
                            {insert(FirstRows(0, column[0]), {is_real})});
      result =
          insert(op::Elementwise{op::Function::kWhere},
                 {keeps, x, insert.Constant({x->type->element}, {{number}})});
    }
    inputs[input] = result;
    graph.Rewrite(*node, node->op, std::move(inputs));
  }
}

// Infers the types of all that depends on the outputs of `changed`.
void InferFrom(Graph& graph, const Node& changed) {
  std::set<const Node*> stale = {&changed};
  for (Node* node : graph.NodesInOrder()) {
    if (!stale.contains(node)) continue;
    graph.Infer(*node).IgnoreError();
    for (const Value* y : node->outputs) {
      for (const auto& [user, places] : y->users) stale.insert(user);
    }
  }
}

void Pad(Graph& graph, const Selection& selection, const PaddedRows& rows) {
  AddFills(graph, selection, rows);
  Node& read_size = *selection.read_size;
  const Scalar read = SizeOf(read_size.output(), 0);
  for (Value* output : graph.outputs()) {
    if (rows.axes.contains(output))
      graph.InsertBehind(output, FirstRows(rows.axes.at(output), read));
  }
  Scalar count = Compute(SizeOperation::kMinimum, BoundOf(selection),
                         SizeOf(selection.mask, 0));
  if (BoundOf(selection) > kSmallBound) {
    op::ReadSize rounded = *read_size.As<op::ReadSize>();
    rounded.rounds_up = true;
    graph.Rewrite(read_size, rounded, read_size.inputs);
    count = Compute(SizeOperation::kMinimum, read, count);
  }
  graph.Rewrite(*selection.sort, op::ArgSort{0, true, {count}},
                {selection.mask});
  InferFrom(graph, *selection.sort);
}

}  // namespace

absl::Status PadSelections(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) {
    const std::optional<Selection> selection = Selection::Of(node);
    if (!selection || selection->sort != &node) return absl::OkStatus();
    const absl::StatusOr<PaddedRows> rows = PaddedRows::Of(graph, *selection);
    const std::string_view reason = rows.ok()
                                        ? ReasonToDecline(*selection, *rows)
                                        : rows.status().message();
    if (reason.empty()) {
      Pad(graph, *selection, *rows);
      ++context.rewrites;
    } else {
      context.Decline(node, reason);
    }
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
