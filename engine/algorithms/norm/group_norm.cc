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

Columns ColumnsOf(const GroupNormProblem& p, Range band) {
  return {{p.images, p.channels}, band.count, kGroupSize, kWidestSlab};
}

std::vector<BoxAxis> BoxOf(const GroupNormProblem& p, Range band) {
  return {{p.images}, {p.positions, band}, {p.channels}};
}

// The first pass. Returns the moments: [images * channels][chunks][4].
View AddMoments(Plan& plan, const GroupNormProblem& p,
                const std::vector<Range>& bands, const DeviceInfo& device) {
  std::vector<Columns> walks;
  int64_t chunks = 0;
  for (const Range& band : bands) {
    Columns& columns = walks.emplace_back(ColumnsOf(p, band));
    columns.turns = std::clamp(
        RoundUp(CeilDiv(columns.groups(),
                        kGroupsForEachUnit * device.speed.compute_units),
                4),
        kLeastTurns, kMostTurns);
    chunks += columns.chunks();
  }
  View moments = DenseView({.shape = {p.images * p.channels, chunks, 4}});
  moments.buffer = plan.AddScratch(moments.buffer_bytes);
  Range own = {0, 0};
  for (size_t index = 0; index < bands.size(); ++index) {
    own = {own.first + own.count, walks[index].chunks()};
    View from = p.from[0];
    View to = moments;
    Piece piece(plan, to.buffer, device);
    piece.TakeDense(from, BoxOf(p, bands[index]));
    piece.TakeDense(to, {{p.images * p.channels}, {chunks, own}, {4}});
    plan.steps.emplace_back(
        walks[index]
            .Start("ops/moments.kernel", from, 0, device)
            .Define("DST_TYPE", TypeCode(DataType::kFloat32))
            .Write("dst", to.buffer)
            .Local("sums", int64_t{2} * kGroupSize, 4));
    piece.Finish();
  }
  return moments;
}

// The second pass, over one band.
void AddScaling(Plan& plan, GroupNormProblem p, Range band, BufferId factors,
                const DeviceInfo& device) {
  Piece piece(plan, p.to.buffer, device);
  piece.TakeDense(p.from[0], BoxOf(p, band));
  piece.TakeDense(p.to, BoxOf(p, band), &p.margins);
  Columns columns = ColumnsOf(p, band);
  columns.turns = kLeastTurns;
  Dispatch dispatch = columns.Start("ops/group_norm.kernel", p.from[0],
                                    p.to.buffer_bytes, device);
  dispatch.Define("DST_TYPE", TypeCode(p.to.type))
      .Define("TYPE", TypeCode(p.to.type))
      .Int("DST_AT", p.margins.before)
      .Int("DST_PITCH", p.channels + p.margins.total())
      .Read("factors", factors)
      .Write("dst", p.to.buffer);
  AddActivation(dispatch, p.norm.activation);
  plan.steps.emplace_back(std::move(dispatch));
  piece.Finish();
}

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

void GroupNormProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  const std::vector<BoxAxis> part = {{images, box[0]}, {positions}, {channels}};
  piece.TakeDense(from[0], part);
  piece.TakeDense(to, part, &margins);
  images = box[0].count;
}

Candidates GroupNormCandidates(const GroupNormProblem& p,
                               const DeviceInfo& device) {
  const int64_t groups = p.norm.groups > 0 ? p.norm.groups : p.channels;
  const int64_t width = p.channels / groups;
  Plan plan = StartPlan(p.from, p.to);
  const std::vector<Range> bands =
      BandsOf(p.images, p.positions, p.channels * SizeOf(p.to.type), device);
  const View moments = AddMoments(plan, p, bands, device);
  const int64_t entries = width * moments.strides[0] / 4;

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
      .Read("src", moments.buffer)
      .Write("dst", factors)
      .Local("sums", int64_t{2} * kGroupSize);
  AddParameters(between, p.from[1], p.from[2]);
  plan.steps.emplace_back(std::move(between));

  for (const Range& band : bands) AddScaling(plan, p, band, factors, device);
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
