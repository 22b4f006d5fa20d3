#include "engine/algorithms/accumulate/accumulate.h"

#include <utility>

namespace convd {
namespace {

// How many terms a work item combines. A running total reads each that often. A
// small reduction has too few work items to hide the wait for each term.
int64_t FanOf(const AccumulateProblem& p) {
  constexpr int64_t kFewTerms = 1 << 15;
  if (!p.only_last) return 16;
  return p.rows.outer * p.length * p.rows.inner <= kFewTerms ? 32 : 128;
}

// ops/accumulate.kernel says what these mean.
struct Round {
  int64_t length;
  int64_t cells;
  int64_t step;
  int64_t offset = 0;
};

// Each round of a running total reaches `fan` times as far back as the last, so
// the terms are summed as a tree.
std::vector<Round> RoundsOf(const AccumulateProblem& p) {
  const int64_t fan = FanOf(p);
  std::vector<Round> rounds;
  const int64_t back = p.totals.reverse ? 1 : -1;
  int64_t length = p.length;
  for (int64_t reach = 1; rounds.empty() || reach < p.length; reach *= fan) {
    if (p.only_last) {
      const int64_t parts = CeilDiv(length, fan);
      rounds.push_back({std::exchange(length, parts), parts, parts});
    } else {
      rounds.push_back({length, length, back * reach,
                        p.totals.exclusive && reach == 1 ? back : 0});
    }
  }
  return rounds;
}

}  // namespace

Sample AccumulateProblem::sample() const {
  const TensorDesc x{DataType::kInt64, {3, 37, 5}};
  return {AccumulateProblem{{DenseView(x)}, DenseView(x), {3, 5}, 37},
          op::Cumulative{.axis = 1},
          {x}};
}

void AccumulateProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  rows.Cut(box, piece, from[0], {{length}}, to, {{only_last ? 1 : length}});
}

Candidates AccumulateCandidates(const AccumulateProblem& p,
                                const DeviceInfo& device) {
  Plan plan = StartPlan(p.from, p.to);
  // Integers wrap alike whether they are cut short early or late.
  const DataType partial = IsFloat(p.to.type) ? DataType::kFloat32 : p.to.type;
  const std::vector<Round> rounds = RoundsOf(p);
  View from = p.from[0];
  for (const Round& round : rounds) {
    const int64_t turns = std::min(FanOf(p), round.length);
    const int64_t count = p.rows.outer * round.cells * p.rows.inner;
    const View to =
        &round == &rounds.back()
            ? p.to
            : View{plan.AddScratch(count * SizeOf(partial)), partial};
    Dispatch dispatch = StartOperator(
        {"ops/elements.h", "ops/arithmetic.h", "ops/accumulate.kernel"}, count,
        turns, device);
    dispatch.Int("OP", static_cast<int>(p.totals.kind))
        .Int("LENGTH", round.length)
        .Divisor("CELLS", round.cells)
        .Divisor("INNER", p.rows.inner)
        .Int("TURNS", turns)
        .Int("STEP", round.step)
        .Int("OFFSET", round.offset)
        .Int("SRC_TYPE", TypeCode(from.type))
        .Int("DST_TYPE", TypeCode(to.type))
        .Read("src", from.buffer)
        .Write("dst", to.buffer);
    plan.steps.emplace_back(std::move(dispatch));
    from = to;
  }
  return std::vector{std::move(plan)};
}

LazyTensor ReduceExactly(NodeBuilder& build, const LazyTensor& x,
                         const std::vector<int>& axes, op::Function function) {
  TensorDesc desc{build.output().type, x.shape};
  for (const int axis : axes) desc.shape[axis] = 1;
  LazyTensor y = build.Allocate(desc, x.order());
  build.Add(AccumulateProblem{
      {x.view()},
      y.view(),
      RowsOf(x.shape, y.shape, x.order(), axes),
      TensorDesc{.shape = x.shape}.elements() / desc.elements(),
      {function},
      true});
  return y;
}

LazyTensor Lower(const op::Cumulative& totals, NodeBuilder& build) {
  const Order order = build.input(0).order();
  const LazyTensor x = build.Dense(build.input(0), order);
  const int axis = *ResolveAxis(totals.axis, x.rank());
  LazyTensor y = build.Allocate(build.output(), order);
  build.Add(AccumulateProblem{{x.view()},
                              y.view(),
                              RowsOf(x.shape, y.shape, order, {axis}),
                              x.shape[axis],
                              totals});
  return y;
}

}  // namespace convd
