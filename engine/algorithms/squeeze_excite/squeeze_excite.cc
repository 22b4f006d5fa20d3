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
Columns ColumnsOf(const SqueezeExciteProblem& p, Range band, int64_t widest,
                  int64_t wanted, const DeviceInfo& device) {
  Columns columns({p.images, p.channels}, band.count,
                  std::min(device.limits.group_size, kGroupSize), widest);
  const int64_t chunks =
      std::max<int64_t>(wanted / (p.images * columns.slabs), 1);
  columns.turns =
      std::min(RoundUp(CeilDiv(columns.chunks(), chunks), 4), kMostTurns);
  return columns;
}

// Adds what both kernels need beyond a walk down the columns.
Dispatch Start(std::string_view file, const SqueezeExciteProblem& p,
               const View& from, const Columns& columns, int64_t loads,
               int64_t extra_bytes, const DeviceInfo& device) {
  Dispatch dispatch = columns.Start(file, from, extra_bytes, device);
  dispatch.Int("HIDDEN", p.hidden).Local("sums", columns.group_size, 4);
  dispatch.loop_iterations += (kLaneLoops + 3) * loads + 2 * columns.group_size;
  dispatch.estimated_us += kLoadUs * static_cast<double>(loads);
  return dispatch;
}

std::vector<BoxAxis> BoxOf(const SqueezeExciteProblem& p, Range band) {
  return {{p.images}, {p.positions, band}, {p.channels}};
}

Plan PlanOf(const SqueezeExciteProblem& p, int64_t widest,
            int64_t groups_for_each_unit, const DeviceInfo& device) {
  const int64_t wanted = groups_for_each_unit * device.speed.compute_units;
  const std::vector<Range> bands =
      BandsOf(p.images, p.positions, p.channels * SizeOf(p.to.type), device);
  // Every work group of the second launch reads all the parts of its image.
  constexpr int64_t kMostParts = 32;
  std::vector<Columns> firsts;
  int64_t parts = 0;
  for (const Range& band : bands) {
    firsts.push_back(ColumnsOf(
        p, band, widest, std::min(wanted, kMostParts * p.images), device));
    parts += firsts.back().chunks() * firsts.back().slabs;
  }
  const int64_t size = firsts[0].group_size;
  const int64_t rounds = CeilDiv(p.hidden, size);
  const int64_t teams = std::max<int64_t>(size / p.hidden, 1);

  Plan plan = StartPlan(p.from, p.to);
  View partials = DenseView({.shape = {p.images, parts, p.hidden}});
  partials.buffer = plan.AddScratch(partials.buffer_bytes);
  Range own = {0, 0};
  for (size_t index = 0; index < bands.size(); ++index) {
    const Columns& first = firsts[index];
    own = {own.first + own.count, first.chunks() * first.slabs};
    View from = p.from[0];
    View to = partials;
    Piece piece(plan, to.buffer, device);
    piece.TakeDense(from, BoxOf(p, bands[index]));
    piece.TakeDense(to, {{p.images}, {parts, own}, {p.hidden}});
    plan.steps.emplace_back(
        Start("ops/squeeze.kernel", p, from, first, rounds * 4 * first.quads, 0,
              device)
            .Define("DST_TYPE", TypeCode(DataType::kFloat32))
            .Float("FACTOR", 1 / static_cast<float>(p.positions))
            .Int("BIASED", index == 0 ? 1 : 0)
            .Read("matrix", p.from[1].buffer)
            .Write("dst", to.buffer));
    piece.Finish();
  }

  for (const Range& band : bands) {
    const Columns second = ColumnsOf(p, band, widest, wanted, device);
    View from = p.from[0];
    View to = p.to;
    Piece piece(plan, to.buffer, device);
    for (View* view : {&from, &to}) piece.TakeDense(*view, BoxOf(p, band));
    Dispatch excite = Start(
        "ops/excite.kernel", p, from, second,
        rounds * CeilDiv(parts, teams) + CeilDiv(p.hidden + 1, second.rows),
        to.buffer_bytes, device);
    excite.Define("DST_TYPE", TypeCode(to.type))
        .Define("TYPE", TypeCode(to.type))
        .Int("PARTS", parts)
        .Int("TEAMS", teams)
        .Divisor("TEAM_SIZE", std::min(p.hidden, size))
        .Int("CLAMPS", p.block.clamp ? 1 : 0)
        .Read("partials", partials.buffer)
        .Read("matrix", p.from[2].buffer)
        .Write("dst", to.buffer)
        .Local("hidden", op::SqueezeExcite::kMaxHidden);
    AddActivation(excite, p.block.activation);
    plan.steps.emplace_back(std::move(excite));
    piece.Finish();
    plan.variant =
        absl::StrCat(4 * firsts[0].quads, " columns, ", firsts[0].turns,
                     " and ", second.turns, " turns");
  }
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

void SqueezeExciteProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  for (View* view : {&from.front(), &to})
    piece.TakeDense(*view, {{images, box[0]}, {positions * channels}});
  images = box[0].count;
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
