#include "engine/algorithms/reduce/reduce.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/algorithms/accumulate/accumulate.h"
#include "engine/algorithms/operator_parts/columns.h"
#include "engine/algorithms/sort/sort.h"

namespace convd {
namespace {

bool IsExact(const op::Reduction& reduction, DataType input) {
  return !IsFloat(input) || reduction.kind == op::Reduction::Kind::kProduct;
}

// Each round leaves at most a 64th of the rows, so together they sum as a tree.
// The last multiplies by `factor`.
void AddRounds(Plan& plan, const ReduceProblem& p, float factor,
               const DeviceInfo& device) {
  constexpr int64_t kMaxTurns = 64;
  View from = p.from[0];
  Measure measure = p.measure;
  for (int64_t length = p.length, parts = 0; parts != 1; length = parts) {
    parts = CeilDiv(length, kMaxTurns);
    const int64_t turns = CeilDiv(length, parts);
    const View to =
        parts == 1
            ? p.to
            : View{plan.AddScratch(p.rows.outer * parts * p.rows.inner * 4)};
    Dispatch dispatch = StartRows("ops/reduce.kernel", from, to, p.rows, parts,
                                  turns + 1, device);
    dispatch.Int("LENGTH", length)
        .Divisor("PARTS", parts)
        .Int("TURNS", turns)
        .Int("MEASURE", static_cast<int>(measure))
        .Int("COMBINE", static_cast<int>(p.combine))
        .Float("FACTOR", parts == 1 ? factor : 1)
        .Read("centers",
              measure == Measure::kValue ? from.buffer : p.from[1].buffer);
    plan.steps.emplace_back(std::move(dispatch));
    from = to;
    measure = Measure::kValue;
  }
}

float FactorOf(const ReduceProblem& p) {
  return p.mean ? 1 / static_cast<float>(p.length) : 1;
}

// Reduces each band on its own, and returns the problem of joining the results.
ReduceProblem AddBands(Plan& plan, const ReduceProblem& p,
                       const std::vector<Range>& bands,
                       const DeviceInfo& device) {
  const int64_t count = std::ssize(bands);
  View results = DenseView({.shape = {count, p.rows.inner}});
  results.buffer = plan.AddScratch(results.buffer_bytes);
  for (int64_t index = 0; index < count; ++index) {
    ReduceProblem band = p;
    band.to = results;
    band.length = bands[index].count;
    Piece piece(plan, results.buffer, device);
    piece.TakeDense(band.from[0], {{p.length, bands[index]}, {p.rows.inner}});
    piece.TakeDense(band.to, {{count, {index, 1}}, {p.rows.inner}});
    AddRounds(plan, band, 1, device);
    piece.Finish();
  }
  return {{results}, p.to, p.rows, count, Measure::kValue, p.combine};
}

Plan InRounds(const ReduceProblem& p, const DeviceInfo& device) {
  Plan plan = StartPlan(p.from, p.to);
  plan.variant = "rounds";
  const std::vector<Range> bands = BandsOf(
      p.rows.outer, p.length, p.rows.inner * SizeOf(p.from[0].type), device);
  // A band would count its rows from its own first.
  const bool in_bands = bands.size() > 1 && p.measure != Measure::kRowIfEqual;
  AddRounds(plan, in_bands ? AddBands(plan, p, bands, device) : p, FactorOf(p),
            device);
  return plan;
}

// Of a sum. A work group takes whole columns.
Plan InOneLaunch(const ReduceProblem& p, const Columns& columns,
                 const DeviceInfo& device) {
  Dispatch dispatch =
      columns.Start("ops/column_sums.kernel", p.from[0], 0, device);
  dispatch.Define("DST_TYPE", TypeCode(p.to.type))
      .Float("FACTOR", FactorOf(p))
      .Write("dst", p.to.buffer)
      .Local("sums", columns.group_size, 4);
  Plan plan = StartPlan(p.from, p.to);
  plan.variant = absl::StrCat(4 * columns.quads, " columns a work group");
  plan.universal = false;
  plan.steps.emplace_back(std::move(dispatch));
  return plan;
}

}  // namespace

Sample ReduceProblem::sample() const {
  // Only the kernel of sums in one launch has its types compiled in.
  const bool typed =
      measure == Measure::kValue && combine == Combine::kSum && !from.empty();
  const TensorDesc x{typed ? from[0].type : DataType::kFloat32, {9, 13, 7}};
  const TensorDesc y{typed ? to.type : DataType::kFloat32, {9, 7}};
  return {ReduceProblem{{DenseView(x)}, DenseView(y), {9, 7}, 13},
          op::Reduction{op::Reduction::Kind::kSum, {1}},
          {x}};
}

void ReduceProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  if (from.size() > 1)
    piece.TakeDense(from[1], {{rows.outer, box[0]}, {rows.inner, box[1]}});
  rows.Cut(box, piece, from[0], {{length}}, to, {});
}

Candidates ReduceCandidates(const ReduceProblem& p, const DeviceInfo& device) {
  constexpr int64_t kMostTurns = 1024;
  std::vector<Plan> plans = {InRounds(p, device)};
  if (p.measure != Measure::kValue || p.combine != Combine::kSum) return plans;
  int64_t last_quads = 0;
  for (const int64_t widest : {4, 16, 64}) {
    Columns columns(p.rows, p.length, std::min(device.limits.group_size, 512),
                    widest);
    columns.turns = CeilDiv(p.length, columns.rows);
    if (std::exchange(last_quads, columns.quads) != columns.quads &&
        columns.turns <= kMostTurns) {
      plans.push_back(InOneLaunch(p, columns, device));
    }
  }
  return plans;
}

LazyTensor Gathered(NodeBuilder& build, const LazyTensor& x,
                    const std::vector<int>& axes) {
  const auto is_reduced = [&](int axis) {
    return std::ranges::count(axes, axis) > 0;
  };
  Order order = x.order();
  int runs = 0;
  bool inside = false;
  for (const int axis : order) {
    if (x.shape[axis] == 1) continue;
    if (!std::exchange(inside, is_reduced(axis)) && inside) ++runs;
  }
  if (runs > 1) std::ranges::stable_partition(order, is_reduced);
  return build.Dense(x, order);
}

LazyTensor Reduce(NodeBuilder& build, const LazyTensor& x,
                  const std::vector<int>& axes, const ReduceOptions& options) {
  TensorDesc desc{options.type, x.shape};
  int64_t length = 1;
  for (const int axis : axes) length *= std::exchange(desc.shape[axis], 1);
  const Order order = x.order();
  LazyTensor y = build.Allocate(desc, order);
  ReduceProblem problem{
      {x.view()},  y.view(),        RowsOf(x.shape, y.shape, order, axes),
      length,      options.measure, options.combine,
      options.mean};
  if (options.centers != nullptr)
    problem.from.push_back(options.centers->view());
  build.Add(problem);
  return y;
}

LazyTensor Lower(const op::Reduction& reduction, NodeBuilder& build) {
  const std::vector<int> axes = *reduction.Axes(build.input(0).rank());
  const LazyTensor x = Gathered(build, build.input(0), axes);
  if (IsExact(reduction, x.type)) {
    const SortProblem best_first{.descending = reduction.seeks_max(),
                                 .last_first = reduction.last_index};
    return build.Reshaped(
        reduction.finds_index()
            ? Sorted(build, x, axes[0], best_first)
            : ReduceExactly(build, x, axes, reduction.function()),
        build.output().shape);
  }
  ReduceOptions options{.mean = reduction.kind == op::Reduction::Kind::kMean};
  if (reduction.seeks_max()) options.combine = Combine::kMax;
  if (reduction.seeks_min()) options.combine = Combine::kMin;
  LazyTensor best;
  if (reduction.finds_index()) {
    best = Reduce(build, x, axes, options);
    options = {.combine = reduction.last_index ? Combine::kMax : Combine::kMin,
               .measure = Measure::kRowIfEqual,
               .centers = &best};
  }
  options.type = build.output().type;
  return build.Reshaped(Reduce(build, x, axes, options), build.output().shape);
}

std::vector<Workload> KernelsOfReduction(const Node& node) {
  const op::Reduction& reduction = *node.As<op::Reduction>();
  const std::optional<TensorType>& x = node.inputs[0]->type;
  if (!IsExact(reduction, x ? x->element : DataType::kFloat32))
    return {ReduceProblem()};
  if (reduction.finds_index()) return {SortProblem()};
  return {AccumulateProblem()};
}

}  // namespace convd
