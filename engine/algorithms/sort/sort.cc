#include "engine/algorithms/sort/sort.h"

#include <bit>
#include <utility>

#include "engine/algorithms/sort/partition.h"

namespace convd {
namespace {

// The sorted runs between two rounds. ops/sort.kernel has their layout.
struct Runs {
  Runs(const SortProblem& p, int64_t wanted_span)
      : span(std::min(wanted_span, p.length)),
        count(CeilDiv(p.length, span)),
        kept(std::min(span, p.count)) {}

  int64_t slots() const { return count * kept; }

  int64_t span;
  int64_t count;
  int64_t kept;
};

bool MayBePartition(const op::ArgSort& sort, DataType type, int rank) {
  return sort.descending && type == DataType::kBool && rank == 1;
}

}  // namespace

// Its elements are -1, 0 and 1, so most are equal to others.
Sample SortProblem::sample() const {
  const TensorDesc x{DataType::kInt8, {2, 37, 3}};
  return {SortProblem{{DenseView(x)},
                      DenseView({DataType::kInt64, {2, 20, 3}}),
                      {2, 3},
                      37,
                      20,
                      true},
          op::ArgSort{1, true, {20}},
          {x}};
}

void SortProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  rows.Cut(box, piece, from[0], {{length}}, to, {{count}});
}

void AddSort(Plan& plan, const SortProblem& p, const DeviceInfo& device) {
  // A wide merge saves launches, and a narrow one comparisons.
  constexpr int64_t kFewElements = 1 << 16;
  const int64_t columns = p.rows.outer * p.rows.inner;
  BufferId stored = p.from[0].buffer;
  Runs runs(p, 1);
  do {
    const int64_t fan = columns * runs.slots() <= kFewElements ? 16 : 4;
    const Runs merged(p, runs.span * fan);
    const View to = merged.count == 1
                        ? p.to
                        : View{plan.AddScratch(4 * columns * merged.slots()),
                               DataType::kInt32};
    Dispatch dispatch = StartOperator(
        {"ops/elements.h", "ops/arithmetic.h", "ops/sort.kernel"},
        columns * runs.slots(),
        fan * std::bit_width(static_cast<uint64_t>(runs.kept)), device);
    dispatch.Int("LENGTH", p.length)
        .Divisor("INNER", p.rows.inner)
        .Int("SPAN", runs.span)
        .Int("RUNS", runs.count)
        .Divisor("KEPT", runs.kept)
        .Divisor("SLOTS", runs.slots())
        .Divisor("FAN", fan)
        .Int("DST_KEPT", merged.kept)
        .Int("DST_SLOTS", merged.slots())
        .Int("FLIP", p.descending ? -1 : 0)
        .Int("LAST_FIRST", p.last_first ? 1 : 0)
        .Int("SRC_TYPE", TypeCode(p.from[0].type))
        .Int("DST_TYPE", TypeCode(to.type))
        .Read("src", p.from[0].buffer)
        .Read("runs", stored)
        .Write("dst", to.buffer);
    plan.steps.emplace_back(std::move(dispatch));
    stored = to.buffer;
    runs = merged;
  } while (runs.count > 1);
}

Candidates SortCandidates(const SortProblem& p, const DeviceInfo& device) {
  Plan plan = StartPlan(p.from, p.to);
  AddSort(plan, p, device);
  return std::vector{std::move(plan)};
}

LazyTensor Sorted(NodeBuilder& build, const LazyTensor& x, int axis,
                  SortProblem order) {
  const LazyTensor dense = build.Dense(x, x.order());
  TensorDesc desc{DataType::kInt64, x.shape};
  order.length = std::exchange(desc.shape[axis], order.count);
  LazyTensor y = build.Allocate(desc, x.order());
  order.from = {dense.view()};
  order.to = y.view();
  order.rows = RowsOf(x.shape, y.shape, x.order(), {axis});
  build.Add(order);
  return y;
}

LazyTensor Lower(const op::ArgSort& sort, NodeBuilder& build) {
  const LazyTensor& x = build.input(0);
  if (MayBePartition(sort, x.type, x.rank()) &&
      x.shape[0] <= PartitionProblem::kLongest) {
    const LazyTensor mask = build.Dense(x, RowMajor(1));
    LazyTensor y = build.Allocate(build.output(), RowMajor(1));
    build.Add(
        PartitionProblem{{mask.view()}, y.view(), mask.shape[0], y.shape[0]});
    return y;
  }
  const int axis = *ResolveAxis(sort.axis, x.rank());
  return Sorted(
      build, x, axis,
      {.count = build.output().shape[axis], .descending = sort.descending});
}

std::vector<Workload> KernelsOfArgSort(const Node& node) {
  const std::optional<TensorType>& x = node.inputs[0]->type;
  if (x && !MayBePartition(*node.As<op::ArgSort>(), x->element, x->rank()))
    return {SortProblem()};
  return {SortProblem(), PartitionProblem()};
}

}  // namespace convd
