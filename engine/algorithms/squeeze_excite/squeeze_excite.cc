#include "engine/algorithms/squeeze_excite/squeeze_excite.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/algorithms/norm/norm_kernel.h"
#include "engine/algorithms/operator_parts/columns.h"

namespace convd {
namespace {

constexpr int kGroupSize = 256;
constexpr int64_t kMostTurns = 1024;
// A work item's loads from the matrices and the parts, beside those of a turn.
constexpr double kLoadUs = 0.06;

// Its grid is about `wanted` work groups, if each then has some turns to take.
Columns ColumnsOf(const SqueezeExciteProblem& p, int64_t widest, int64_t wanted,
                  const DeviceInfo& device) {
  Columns columns({p.images, p.channels}, p.positions,
                  std::min(device.limits.group_size, kGroupSize), widest);
  const int64_t chunks =
      std::max<int64_t>(wanted / (p.images * columns.slabs), 1);
  columns.turns =
      std::min(RoundUp(CeilDiv(columns.chunks(), chunks), 4), kMostTurns);
  return columns;
}

// Adds what both kernels need beyond a walk down the columns.
Dispatch Start(std::string_view file, const SqueezeExciteProblem& p,
               const Columns& columns, int64_t loads, int64_t extra_bytes,
               const DeviceInfo& device) {
  Dispatch dispatch = columns.Start(file, p.from[0], extra_bytes, device);
  dispatch.Int("HIDDEN", p.hidden).Local("sums", columns.group_size, 4);
  dispatch.loop_iterations += (kLaneLoops + 3) * loads + 2 * columns.group_size;
  dispatch.estimated_us += kLoadUs * static_cast<double>(loads);
  return dispatch;
}

Plan PlanOf(const SqueezeExciteProblem& p, int64_t widest,
            int64_t groups_for_each_unit, const DeviceInfo& device) {
  const int64_t wanted = groups_for_each_unit * device.speed.compute_units;
  // Every work group of the second launch reads all the parts of its image.
  constexpr int64_t kMostParts = 32;
  const Columns first =
      ColumnsOf(p, widest, std::min(wanted, kMostParts * p.images), device);
  const Columns second = ColumnsOf(p, widest, wanted, device);
  const int64_t parts = first.chunks() * first.slabs;
  const int64_t size = first.group_size;
  const int64_t rounds = CeilDiv(p.hidden, size);
  const int64_t teams = std::max<int64_t>(size / p.hidden, 1);

  Plan plan = StartPlan(p.from, p.to);
  plan.variant = absl::StrCat(4 * first.quads, " columns, ", first.turns,
                              " and ", second.turns, " turns");
  const BufferId partials = plan.AddScratch(p.images * parts * p.hidden * 4);
  Dispatch squeeze = Start("ops/squeeze.kernel", p, first,
                           rounds * 4 * first.quads, 0, device);
  squeeze.Define("DST_TYPE", TypeCode(DataType::kFloat32))
      .Float("FACTOR", 1 / static_cast<float>(p.positions))
      .Read("matrix", p.from[1].buffer)
      .Write("dst", partials);

  Dispatch excite =
      Start("ops/excite.kernel", p, second,
            rounds * CeilDiv(parts, teams) + CeilDiv(p.hidden + 1, second.rows),
            p.to.buffer_bytes, device);
  excite.Define("DST_TYPE", TypeCode(p.to.type))
      .Define("TYPE", TypeCode(p.to.type))
      .Int("PARTS", parts)
      .Int("TEAMS", teams)
      .Divisor("TEAM_SIZE", std::min(p.hidden, size))
      .Int("CLAMPS", p.block.clamp ? 1 : 0)
      .Read("partials", partials)
      .Read("matrix", p.from[2].buffer)
      .Write("dst", p.to.buffer)
      .Local("hidden", op::SqueezeExcite::kMaxHidden);
  AddActivation(excite, p.block.activation);
  plan.steps = {std::move(squeeze), std::move(excite)};
  return plan;
}

}  // namespace

// With one channel, the layout makes no difference.
Sample SqueezeExciteProblem::sample() const {
  const TensorDesc x{to.type, {3, 1, 2500}};
  const TensorDesc squeeze{.shape = {2, 5}};
  const TensorDesc excite{.shape = {6, 1}};
  const op::SqueezeExcite plain{PlainActivation(block.activation), block.clamp};
  return {SqueezeExciteProblem{
              {DenseView(x), DenseView(squeeze), DenseView(excite)},
              DenseView(x),
              3,
              2500,
              1,
              5,
              plain},
          plain,
          {x, squeeze, excite}};
}

Candidates SqueezeExciteCandidates(const SqueezeExciteProblem& p,
                                   const DeviceInfo& device) {
  std::vector<Plan> plans;
  std::set<std::string> variants;
  for (const auto& [widest, groups_for_each_unit] :
       {std::pair{16, 4}, {8, 4}, {32, 2}}) {
    Plan plan = PlanOf(p, widest, groups_for_each_unit, device);
    if (variants.insert(plan.variant).second) plans.push_back(std::move(plan));
  }
  return plans;
}

LazyTensor Lower(const op::SqueezeExcite& block, NodeBuilder& build) {
  const Shape& shape = build.output().shape;
  const Order order = ChannelsLast(shape.size());
  std::vector<View> from = {build.Dense(build.input(0), order).view(),
                            ParameterOf(build, 1), ParameterOf(build, 2)};
  LazyTensor y = build.Allocate(build.output(), order);
  build.Add(
      SqueezeExciteProblem{std::move(from), y.view(), shape[0],
                           build.output().elements() / (shape[0] * shape[1]),
                           shape[1], build.input(1).shape[1], block});
  return y;
}

std::vector<Workload> KernelsOfSqueezeExcite(const Node& node) {
  std::vector<Workload> kinds;
  for (const DataType type : PossibleTypes(node)) {
    kinds.emplace_back(SqueezeExciteProblem{
        .to = {.type = type}, .block = *node.As<op::SqueezeExcite>()});
  }
  return kinds;
}

}  // namespace convd
