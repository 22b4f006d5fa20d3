#include "graph/passes/padded_rows.h"

#include <limits>
#include <set>

#include "graph/ops/activation.h"
#include "graph/ops/arg_sort.h"
#include "graph/ops/cast.h"
#include "graph/ops/concat.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/expand.h"
#include "graph/ops/gather.h"
#include "graph/ops/pad.h"
#include "graph/ops/read_size.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshape.h"
#include "graph/ops/slice.h"
#include "graph/ops/split.h"
#include "graph/ops/suppress_boxes.h"
#include "graph/ops/transpose.h"
#include "graph/passes/patterns.h"

namespace convd::pass {
namespace {

// The work on longer rows of padding could cost more than a plan.
constexpr int64_t kLongestRow = 256;

// Goes through the nodes in order. Each rule says whether its node can take the
// padding, and notes which of its outputs then have some.
class Tracer {
 public:
  Tracer(const Graph& graph, const Value* indices)
      : graph_(graph), counts_{indices->type->shape[0]} {
    rows_.axes[indices] = 0;
  }

  bool Visit(Node& node) {
    if (IsOneOf<op::Expand, op::Reshape, op::Slice, op::Transpose>(node) &&
        row_indices_.contains(node.inputs[0]))
      row_indices_[node.output()] = row_indices_[node.inputs[0]];
    const bool measures = MeasuresRows(node);
    const auto is_padded = [&](const Value* x) { return IsPadded(x); };
    if (!measures && std::ranges::none_of(node.inputs, is_padded)) return true;
    if (!node.output()->type) return false;
    // It measures only for a bound, which padding does not pass.
    if (IsOneOf<op::ReadSize>(node)) return true;
    if (const auto* expand = node.As<op::Expand>()) return Visit(node, *expand);
    if (const auto* suppress = node.As<op::SuppressBoxes>())
      return Visit(node, *suppress);
    if (const auto* pad = node.As<op::Pad>()) return Visit(node, *pad);
    if (IsOneOf<op::Reshape>(node)) return VisitReshape(node);
    // The other operators' formulas would take the padding for rows.
    if (measures) return false;
    if (Selection::Of(node)) return VisitSelection(node);
    if (const auto* gather = node.As<op::Gather>()) return Visit(node, *gather);
    if (const auto* slice = node.As<op::Slice>()) return Visit(node, *slice);
    if (const auto* sort = node.As<op::ArgSort>()) return Visit(node, *sort);
    if (const auto* map = node.As<op::Elementwise>())
      return !map->axis && Broadcasts(node);
    // The rounding of a sum may depend on how many rows its plan is for.
    if (const auto* reduction = node.As<op::Reduction>()) {
      return (reduction->seeks_max() || reduction->seeks_min()) &&
             KeepsRows(node);
    }
    return IsOneOf<op::Activation, op::Cast, op::Concat, op::Split,
                   op::Transpose>(node) &&
           KeepsRows(node);
  }

  const PaddedRows& rows() const { return rows_; }

 private:
  bool IsPadded(const Value* x) const { return rows_.axes.contains(x); }
  int RowAxis(const Value* x) const { return rows_.axes.at(x); }
  const Dim& RowCount(const Value* x) const {
    return x->type->shape[RowAxis(x)];
  }
  bool HasRowsAlong(const Value* x, int axis) const {
    return IsPadded(x) && RowAxis(x) == axis;
  }

  bool MeasuresRows(const Node& node) const {
    const auto is_row_count = [&](const Term& term) {
      const auto* size = std::get_if<AxisOf>(&term);
      const Value* x = size != nullptr ? &graph_.value(size->value) : nullptr;
      return IsPadded(x) &&
             ResolveAxis(size->axis, x->type->rank()).value_or(-1) ==
                 RowAxis(x);
    };
    return !node.measured.empty() &&
           std::ranges::any_of(FormulasOf(node.op), [&](const Formula& terms) {
             return std::ranges::any_of(terms, is_row_count);
           });
  }

  // Notes `y` as padded, if it has one free size, and its rows are short.
  bool Mark(const Value* y) {
    Shape row = ToShape(y->type->shape);
    const auto free = std::ranges::find(row, -1);
    if (std::ranges::count(row, -1) != 1) return false;
    rows_.axes[y] = static_cast<int>(free - row.begin());
    row.erase(free);
    return TensorDesc{.shape = row}.elements() <= kLongestRow;
  }

  void Fill(Node& node, size_t input, double number) {
    if (number != 0 || !zero_padded_.contains(node.inputs[input]))
      rows_.fills.push_back({&node, input, number});
  }

  // For an operator that, if it leaves an axis its size, works across it.
  bool KeepsRows(const Node& node) {
    return std::ranges::all_of(node.outputs, [&](const Value* y) {
      return Mark(y) && std::ranges::all_of(node.inputs, [&](const Value* x) {
               return IsPadded(x) && RowCount(x) == RowCount(y);
             });
    });
  }

  bool Broadcasts(const Node& node) {
    const Value* y = node.output();
    return Mark(y) && std::ranges::all_of(node.inputs, [&](const Value* x) {
             const int axis = RowAxis(y) + x->type->rank() - y->type->rank();
             if (!IsPadded(x)) return axis < 0 || x->type->shape[axis].Is(1);
             return RowAxis(x) == axis && RowCount(x) == RowCount(y);
           });
  }

  bool Visit(const Node& node, const op::Expand& expand) {
    if (!Broadcasts(node)) return false;
    const Dim& count = RowCount(node.output());
    const SymbolicShape asked = *graph_.OperandsOf(node).Integers(expand.shape);
    return std::ranges::count(counts_, count) > 0 &&
           std::ranges::all_of(asked, [&](const Dim& size) {
             return size.fixed() || size == count;
           });
  }

  bool VisitReshape(const Node& node) {
    const auto cells_before_rows = [&](const Value* x) {
      return Product(std::span(x->type->shape).first(RowAxis(x)));
    };
    if (zero_padded_.contains(node.inputs[0]))
      zero_padded_.insert(node.output());
    return KeepsRows(node) && cells_before_rows(node.inputs[0]) ==
                                  cells_before_rows(node.output());
  }

  // It may take the first so many rows.
  bool Visit(const Node& node, const op::Slice& slice) {
    const Value* x = node.inputs[0];
    for (size_t i = 0; i < slice.axes.size(); ++i) {
      if (*ResolveAxis(slice.axes[i], x->type->rank()) == RowAxis(x) &&
          (!slice.starts[i].Is(0) || !slice.ends[i].known() ||
           slice.ends[i].number < 0 || slice.steps[i] != 1))
        return false;
    }
    if (!Mark(node.output()) || RowAxis(node.output()) != RowAxis(x))
      return false;
    counts_.push_back(RowCount(node.output()));
    return true;
  }

  // Equal elements keep their order, so the padding stays last.
  bool Visit(Node& node, const op::ArgSort& sort) {
    const Value* x = node.inputs[0];
    if (*ResolveAxis(sort.axis, x->type->rank()) == RowAxis(x)) {
      if (!sort.descending || !sort.count.empty() || !IsReal(x->type->element))
        return false;
      Fill(node, 0, -std::numeric_limits<double>::infinity());
      row_indices_[node.output()] = RowCount(x);
    }
    return KeepsRows(node);
  }

  // A second selection, among the rows, leaves the padding out.
  bool VisitSelection(Node& node) {
    Fill(node, 0, 0);
    if (IsOneOf<op::ArgSort>(node))
      row_indices_[node.output()] = RowCount(node.inputs[0]);
    return true;
  }

  // A limit that is the count of boxes, or the least of that and a number,
  // keeps the same boxes when that count grows.
  bool Visit(Node& node, const op::SuppressBoxes& suppress) {
    if (!KeepsRows(node) || !HasRowsAlong(node.inputs[0], 1) ||
        !HasRowsAlong(node.inputs[1], 1))
      return false;
    Fill(node, 1, 0);
    zero_padded_.insert(node.output());
    const Dim most = *graph_.OperandsOf(node).Integer(suppress.most);
    return most.fixed() || most == Min(static_cast<int64_t>(most.high()),
                                       RowCount(node.output()));
  }

  // To a fixed size, which takes the padding in or crops it.
  bool Visit(Node& node, const op::Pad& pad) {
    const Value* x = node.inputs[0];
    if (!IsPadded(x) || x->type->quantization ||
        pad.mode != op::PadMode::kConstant ||
        !std::ranges::all_of(pad.before, &Scalar::known) ||
        !IsFixed(node.output()->type->shape))
      return false;
    Fill(node, 0, pad.value);
    return true;
  }

  bool Visit(const Node& node, const op::Gather& gather) {
    constexpr int kNone = op::Indexing::kNone;
    const op::Indexing indexing =
        *op::Indexing::Of(gather.form, gather.axis, graph_.OperandsOf(node));
    const Value* data = node.inputs[0];
    const Value* indices = node.inputs[1];
    if (IsPadded(data) && RowAxis(data) >= indexing.first &&
        RowAxis(data) < indexing.first + indexing.coordinates) {
      // Other indices could count from the end, or lie past it.
      if (indexing.coordinates > 1 || !row_indices_.contains(indices) ||
          row_indices_[indices] != RowCount(data))
        return false;
      if (row_indices_.contains(data))
        row_indices_[node.output()] = row_indices_[data];
    }
    return std::ranges::all_of(indexing.axes, [&](const auto& axis) {
      const bool of_data = HasRowsAlong(data, axis.data);
      const bool of_indices = HasRowsAlong(indices, axis.indices);
      if (!of_data && !of_indices) return true;
      return Mark(node.output()) &&
             (axis.data == kNone || axis.indices == kNone ||
              (of_data && of_indices && RowCount(data) == RowCount(indices)));
    });
  }

  const Graph& graph_;
  PaddedRows rows_;
  // Each is the number of indices, or the least of that and some number.
  std::vector<Dim> counts_;
  std::set<const Value*> zero_padded_;
  // Values whose elements, but for their own padding, are the indices of real
  // rows: among how many.
  std::map<const Value*, Dim> row_indices_;
};

}  // namespace

absl::StatusOr<PaddedRows> PaddedRows::Of(Graph& graph,
                                          const Selection& selection) {
  Tracer tracer(graph, selection.sort->output());
  for (Node* node : graph.NodesInOrder()) {
    if (!tracer.Visit(*node)) {
      return absl::FailedPreconditionError(
          absl::StrCat(node->label(), " cannot take padding"));
    }
  }
  return tracer.rows();
}

}  // namespace convd::pass
