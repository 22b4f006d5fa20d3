#include "engine/algorithms/norm/row_norm.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/algorithms/norm/norm_kernel.h"
#include "engine/algorithms/parts/cost.h"
#include "engine/algorithms/reduce/reduce.h"

namespace convd {
namespace {

using Mode = RowNormProblem::Mode;
using enum op::Function;

Mode ModeOf(const op::Normalization& norm) {
  if (norm.kind == op::Normalization::Kind::kStandard) return Mode::kStandard;
  return norm.kind == op::Normalization::Kind::kSoftmax ? Mode::kSoftmax
                                                        : Mode::kLogSoftmax;
}

Mode ModeOf(const op::LayerNorm& norm) {
  return norm.rms ? Mode::kRms : Mode::kStandard;
}

// With `lanes` work items for each row.
Plan PlanOf(const RowNormProblem& p, int64_t lanes, const DeviceInfo& device) {
  const int64_t turns = CeilDiv(p.length, 4 * lanes);
  const bool scaled = p.from.size() > 1;
  Dispatch dispatch =
      StartOperator({"ops/row_norm.kernel"}, p.rows * lanes, 6 * turns, device);
  dispatch.loop_iterations += 2 * lanes;
  dispatch.Define("FIXED_TYPES", 1)
      .Define("TYPE", TypeCode(p.to.type))
      .Define("DST_TYPE", TypeCode(p.to.type))
      .Define("SCALED", scaled ? 1 : 0)
      .Define("MODE", static_cast<int>(p.mode))
      .Int("ROWS", p.rows)
      .Int("LENGTH", p.length)
      .Divisor("LANES", lanes)
      .Int("TURNS", turns)
      .Float("EPSILON", p.epsilon)
      .Read("src", p.from[0].buffer)
      .Write("dst", p.to.buffer)
      .Local("partials", int64_t{2} * dispatch.group_size);
  if (scaled) AddParameters(dispatch, p.from[1], p.from[2]);
  AddActivation(dispatch, p.activation);
  dispatch.estimated_us = EstimateUs(
      dispatch,
      {.instructions = static_cast<double>(60 + 4 * lanes + 80 * turns),
       .round_trips = 3 + static_cast<double>(turns) / 2,
       .bytes = 2 * static_cast<double>(p.rows * p.length * SizeOf(p.to.type))},
      device);
  Plan plan = StartPlan(p.from, p.to);
  plan.variant = absl::StrCat(lanes, " work items a row");
  plan.steps.emplace_back(std::move(dispatch));
  return plan;
}

// `x` is from Gathered.
LazyTensor ByReductions(NodeBuilder& build, const LazyTensor& x,
                        const std::vector<int>& axes, Mode mode,
                        float epsilon) {
  const auto then = [&](const LazyTensor& y, const MapStep& step) {
    return build.Apply(y, step);
  };
  if (mode == Mode::kSoftmax || mode == Mode::kLogSoftmax) {
    const LazyTensor top = Reduce(build, x, axes, {.combine = Combine::kMax});
    const LazyTensor total =
        Reduce(build, x, axes, {.measure = Measure::kExp, .centers = &top});
    const LazyTensor y = build.Binary(x, kSubtract, top);
    if (mode == Mode::kSoftmax)
      return build.Binary(then(y, MapStep::Of(kExp)), kDivide, total);
    return build.Binary(y, kSubtract, then(total, MapStep::Of(kLog)));
  }
  LazyTensor y = x;
  LazyTensor variance;
  if (mode == Mode::kRms) {
    const LazyTensor squares = then(build.Cast(x, DataType::kFloat32),
                                    MapStep::Of({ActivationKind::kSquare}));
    variance =
        Reduce(build, build.Dense(squares, x.order()), axes, {.mean = true});
  } else {
    const LazyTensor mean = Reduce(build, x, axes, {.mean = true});
    variance = Reduce(
        build, x, axes,
        {.measure = Measure::kSquaredDistance, .centers = &mean, .mean = true});
    y = build.Binary(x, kSubtract, mean);
  }
  return build.Binary(y, kDivide,
                      then(then(variance, MapStep::Linear(1, epsilon)),
                           MapStep::Of({ActivationKind::kSqrt})));
}

// `x` is dense, and its rows are contiguous. `problem` lacks the tensors.
LazyTensor InOnePass(NodeBuilder& build, const LazyTensor& x,
                     RowNormProblem problem) {
  LazyTensor y = build.Allocate(build.output(), x.order());
  problem.from.insert(problem.from.begin(), x.view());
  problem.to = y.view();
  problem.rows = build.output().elements() / problem.length;
  build.Add(problem);
  return y;
}

}  // namespace

Sample RowNormProblem::sample() const {
  const TensorDesc x{to.type, {11, 150}};
  const TensorDesc vector{.shape = {150}};
  RowNormProblem small{{DenseView(x)},
                       DenseView(x),
                       11,
                       150,
                       mode,
                       0.01F,
                       PlainActivation(activation)};
  if (from.size() > 1) {
    small.from.resize(3, DenseView(vector));
    return {
        small,
        op::LayerNorm{{small.epsilon, small.activation}, 1, mode == Mode::kRms},
        {x, vector, vector}};
  }
  using Kind = op::Normalization::Kind;
  const Kind kind = mode == Mode::kStandard  ? Kind::kStandard
                    : mode == Mode::kSoftmax ? Kind::kSoftmax
                                             : Kind::kLogSoftmax;
  return {small, op::Normalization{kind, 1, 1, small.epsilon}, {x}};
}

void RowNormProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  for (View* view : {&from.front(), &to})
    piece.TakeDense(*view, {{rows, box[0]}, {length}});
  rows = box[0].count;
}

Candidates RowNormCandidates(const RowNormProblem& problem,
                             const DeviceInfo& device) {
  constexpr int64_t kMostLanes = 128;
  constexpr int64_t kMostTurns = RowNormProblem::kMaxLength / (4 * kMostLanes);
  const int64_t quads = CeilDiv(problem.length, 4);
  std::vector<Plan> plans;
  for (int64_t lanes = 1; lanes <= kMostLanes && lanes < 2 * quads;
       lanes *= 2) {
    // Fewer than 8 lanes would read a long row in pieces that waste the bus.
    if (quads <= lanes * (lanes < 8 ? 2 : kMostTurns))
      plans.push_back(PlanOf(problem, lanes, device));
  }
  if (plans.empty())
    return absl::ResourceExhaustedError("a row is too long for a work group");
  return plans;
}

LazyTensor Lower(const op::LayerNorm& norm, NodeBuilder& build) {
  const LazyTensor& input = build.input(0);
  const int axis = *ResolveAxis(norm.axis, input.rank());
  const int64_t length = input.shape[axis];
  if (length <= RowNormProblem::kMaxLength) {
    Order order = input.order();
    std::ranges::stable_partition(order,
                                  [&](int other) { return other != axis; });
    return InOnePass(build, build.Dense(input, order),
                     {.from = {ParameterOf(build, 1), ParameterOf(build, 2)},
                      .length = length,
                      .mode = ModeOf(norm),
                      .epsilon = norm.epsilon,
                      .activation = norm.activation});
  }
  LazyTensor y = ByReductions(build, Gathered(build, input, {axis}), {axis},
                              ModeOf(norm), norm.epsilon);
  for (const size_t index : {1, 2}) {
    Shape shape(input.rank() - axis, 1);
    shape[0] = build.operands()[index].desc().elements();
    y = build.Binary(y, index == 1 ? kMultiply : kAdd,
                     build.Reshaped(build.input(index), shape));
  }
  return build.Apply(y, MapStep::Of(norm.activation));
}

LazyTensor Lower(const op::Normalization& norm, NodeBuilder& build) {
  const std::vector<int> axes = *norm.Axes(build.input(0).rank());
  const LazyTensor x = Gathered(build, build.input(0), axes);
  int64_t length = 1;
  for (const int axis : axes) length *= x.shape[axis];
  if (length > RowNormProblem::kMaxLength ||
      (length > 1 && RowsOf(x.shape, x.shape, x.order(), axes).inner > 1)) {
    return ByReductions(build, x, axes, ModeOf(norm), norm.epsilon);
  }
  return InOnePass(
      build, x,
      {.length = length, .mode = ModeOf(norm), .epsilon = norm.epsilon});
}

std::vector<Workload> KernelsOfRowNorm(const Node& node) {
  std::vector<Workload> kinds = {ReduceProblem()};
  for (const DataType type : PossibleTypes(node)) {
    RowNormProblem problem{.to = {.type = type}};
    if (const auto* norm = node.As<op::LayerNorm>()) {
      problem.from.resize(3);
      problem.mode = ModeOf(*norm);
      problem.activation = norm->activation;
    } else {
      problem.mode = ModeOf(*node.As<op::Normalization>());
    }
    kinds.emplace_back(problem);
  }
  return kinds;
}

}  // namespace convd
