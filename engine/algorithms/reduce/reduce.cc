#include "engine/algorithms/reduce/reduce.h"

#include <algorithm>
#include <utility>

namespace convd {

Sample ReduceProblem::sample() const {
  const TensorDesc x{.shape = {9, 13, 7}};
  return {
      ReduceProblem{{DenseView(x)}, DenseView({.shape = {9, 7}}), {9, 7}, 13},
      op::Reduction{op::Reduction::Kind::kSum, {1}},
      {x}};
}

// Each round leaves at most a 64th of the rows, so together they sum as a tree.
Candidates ReduceCandidates(const ReduceProblem& p, const DeviceInfo& device) {
  constexpr int64_t kMaxTurns = 64;
  Plan plan = StartPlan(p.from, p.to);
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
        .Float("FACTOR",
               p.mean && parts == 1 ? 1 / static_cast<float>(p.length) : 1)
        .Read("centers",
              measure == Measure::kValue ? from.buffer : p.from[1].buffer);
    plan.steps.emplace_back(std::move(dispatch));
    from = to;
    measure = Measure::kValue;
  }
  return std::vector{std::move(plan)};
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

LazyTensor Lower(const op::Normalization& norm, NodeBuilder& build) {
  using enum op::Function;
  const std::vector<int> axes = *norm.Axes(build.input(0).rank());
  const LazyTensor x = Gathered(build, build.input(0), axes);
  const bool standard = norm.kind == op::Normalization::Kind::kStandard;
  const LazyTensor center = Reduce(
      build, x, axes,
      {.combine = standard ? Combine::kSum : Combine::kMax, .mean = standard});
  LazyTensor spread =
      Reduce(build, x, axes,
             {.measure = standard ? Measure::kSquaredDistance : Measure::kExp,
              .centers = &center,
              .mean = standard});
  LazyTensor y = build.Binary(x, kSubtract, center);
  if (norm.kind == op::Normalization::Kind::kLogSoftmax) {
    return build.Binary(y, kSubtract, build.Apply(spread, MapStep::Of(kLog)));
  }
  if (standard) {
    spread = build.Apply(build.Apply(spread, MapStep::Linear(1, norm.epsilon)),
                         MapStep::Of({ActivationKind::kSqrt}));
  } else {
    y = build.Apply(y, MapStep::Of(kExp));
  }
  return build.Binary(y, kDivide, spread);
}

}  // namespace convd
