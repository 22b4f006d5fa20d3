#include "engine/algorithms/norm/group_norm.h"

#include <algorithm>
#include <utility>

#include "engine/algorithms/norm/norm_kernel.h"
#include "engine/algorithms/operator_parts/columns.h"

namespace convd {
namespace {

constexpr int kGroupSize = 128;
constexpr int64_t kWidestSlab = 32;
// The first pass has about this many work groups for each compute unit. More
// would only give the launch after it more to join.
constexpr int64_t kGroupsForEachUnit = 12;
constexpr int64_t kLeastTurns = 8;
constexpr int64_t kMostTurns = 512;

}  // namespace

// With one channel, the layout makes no difference.
Sample GroupNormProblem::sample() const {
  const TensorDesc x{to.type, {3, 1, 2500}};
  const TensorDesc one{.shape = {1}};
  const op::GroupNorm plain{{0.01F, PlainActivation(norm.activation)}};
  return {GroupNormProblem{{DenseView(x), DenseView(one), DenseView(one)},
                           DenseView(x),
                           3,
                           2500,
                           1,
                           plain},
          plain,
          {x, one, one}};
}

Candidates GroupNormCandidates(const GroupNormProblem& p,
                               const DeviceInfo& device) {
  const int type = TypeCode(p.to.type);
  const int64_t groups = p.norm.groups > 0 ? p.norm.groups : p.channels;
  const int64_t width = p.channels / groups;
  Plan plan = StartPlan(p.from, p.to);
  Columns columns({p.images, p.channels}, p.positions, kGroupSize, kWidestSlab);

  columns.turns = std::clamp(
      RoundUp(CeilDiv(columns.groups(),
                      kGroupsForEachUnit * device.speed.compute_units),
              4),
      kLeastTurns, kMostTurns);
  const int64_t entries = width * columns.chunks();
  const BufferId moments = plan.AddScratch(p.images * groups * entries * 16);
  Dispatch first = columns.Start("ops/moments.kernel", p.from[0], 0, device);
  first.Define("DST_TYPE", TypeCode(DataType::kFloat32))
      .Write("dst", moments)
      .Local("sums", int64_t{2} * kGroupSize, 4);

  const BufferId factors = plan.AddScratch(p.images * p.channels * 3 * 4);
  Dispatch between = StartOperator(
      {"ops/group_factors.kernel"}, p.images * groups * kGroupSize,
      2 * CeilDiv(entries, kGroupSize) + CeilDiv(width, kGroupSize) + 8,
      device);
  between.Define("FIXED_TYPES", 1)
      .Define("DST_TYPE", TypeCode(DataType::kFloat32))
      .Int("ENTRIES", entries)
      .Divisor("GROUPS", groups)
      .Int("WIDTH", width)
      .Float("CELLS", static_cast<float>(width * p.positions))
      .Float("EPSILON", p.norm.epsilon)
      .Read("src", moments)
      .Write("dst", factors)
      .Local("sums", int64_t{2} * kGroupSize);
  AddParameters(between, p.from[1], p.from[2]);

  columns.turns = kLeastTurns;
  Dispatch second = columns.Start("ops/group_norm.kernel", p.from[0],
                                  p.to.buffer_bytes, device);
  second.Define("DST_TYPE", type)
      .Define("TYPE", type)
      .Int("DST_AT", p.margins.before)
      .Int("DST_PITCH", p.channels + p.margins.total())
      .Read("factors", factors)
      .Write("dst", p.to.buffer);
  AddActivation(second, p.norm.activation);

  plan.steps = {std::move(first), std::move(between), std::move(second)};
  return std::vector{std::move(plan)};
}

LazyTensor Lower(const op::GroupNorm& norm, NodeBuilder& build) {
  const Shape& shape = build.output().shape;
  const Order order = ChannelsLast(shape.size());
  const LazyTensor x = build.Dense(build.input(0), order);
  std::vector<View> from = {x.view(), ParameterOf(build, 1),
                            ParameterOf(build, 2)};
  LazyTensor y = build.Result(order);
  build.Add(GroupNormProblem{std::move(from), y.view(), shape[0],
                             build.output().elements() / (shape[0] * shape[1]),
                             shape[1], norm, *MarginsOf(y, order)});
  return y;
}

std::vector<Workload> KernelsOfGroupNorm(const Node& node) {
  std::vector<Workload> kinds;
  for (const DataType type : PossibleTypes(node)) {
    kinds.emplace_back(GroupNormProblem{.to = {.type = type},
                                        .norm = *node.As<op::GroupNorm>()});
  }
  return kinds;
}

}  // namespace convd
