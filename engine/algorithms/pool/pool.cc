#include "engine/algorithms/pool/pool.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/algorithms/reduce/reduce.h"

namespace convd {

Sample PoolProblem::sample() const {
  const TensorDesc x{.shape = {9, 13, 7}};
  return {PoolProblem{.from = {DenseView(x)},
                      .to = DenseView({.shape = {9, 6, 7}}),
                      .rows = {9, 7},
                      .input = {1, 1, 13},
                      .output = {1, 1, 6},
                      .window = {1, 1, 3},
                      .stride = {1, 1, 2},
                      .padded_end = {1, 1, 13}},
          op::Pool{.layout = Layout::kNhwc, .window = {3}, .strides = {2}},
          {x}};
}

void PoolProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  std::vector<BoxAxis> read;
  std::vector<BoxAxis> written;
  for (int axis = kDepth; axis <= kWidth; ++axis) {
    const Range cells = box[2 + axis];
    const int64_t low = cells.first * stride[axis] - pad[axis];
    const int64_t high = low + (cells.count - 1) * stride[axis] +
                         (window[axis] - 1) * dilation[axis];
    // A piece that sees only padding still gets one cell.
    const int64_t first = std::clamp<int64_t>(low, 0, input[axis] - 1);
    const int64_t last = std::clamp<int64_t>(high, 0, input[axis] - 1);
    read.push_back({input[axis], {first, last - first + 1}});
    written.push_back({output[axis], cells});
    input[axis] = last - first + 1;
    output[axis] = cells.count;
    pad[axis] = first - low;
    padded_end[axis] -= first;
  }
  rows.Cut(box, piece, from[0], std::move(read), to, std::move(written));
}

Candidates PoolCandidates(const PoolProblem& p, const DeviceInfo& device) {
  constexpr int kMaxTaps = 1 << 24;  // They are counted in a float32.
  if (static_cast<double>(p.window[0] * p.window[1]) *
          static_cast<double>(p.window[2]) >
      kMaxTaps) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the window passes the limit of ", kMaxTaps, " cells"));
  }
  Dispatch dispatch = StartRows("ops/pool.kernel", p.from[0], p.to, p.rows,
                                Volume(p.output), Volume(p.window), device);
#define CONVD_AXIS(x) \
  std::array<std::string_view, 3>{x "_D", x "_H", x "_W"}[axis]
  for (int axis = kDepth; axis <= kWidth; ++axis) {
    dispatch.Int(CONVD_AXIS("IN"), p.input[axis])
        .Divisor(CONVD_AXIS("OUT"), p.output[axis])
        .Int(CONVD_AXIS("WINDOW"), p.window[axis])
        .Int(CONVD_AXIS("STRIDE"), p.stride[axis])
        .Int(CONVD_AXIS("DILATION"), p.dilation[axis])
        .Int(CONVD_AXIS("PAD"), p.pad[axis])
        .Int(CONVD_AXIS("END"), p.padded_end[axis]);
  }
#undef CONVD_AXIS
  const DataType type = p.from[0].type;
  dispatch.Int("AVERAGE", p.average ? 1 : 0)
      .Int("COUNTS_PADDING", p.counts_padding ? 1 : 0)
      .Float("LOWEST", IsFloat(type) ? -std::numeric_limits<float>::infinity()
                                     : static_cast<float>(RangeOf(type).first));
  return OnlyCandidate(p.from, p.to, std::move(dispatch));
}

LazyTensor Lower(const op::Pool& pool, NodeBuilder& build) {
  const LazyTensor& input = build.input(0);
  const int rank = input.rank();
  const std::vector<int> axes = pool.Axes(rank);
  const bool average = pool.kind == op::Pool::Kind::kAverage;
  if (pool.window.empty()) {
    LazyTensor x = input;
    // The kernels widen bytes as they load them.
    if (x.steps.empty() && IsQuantized(x.view().type)) x.type = x.view().type;
    return Reduce(build, Gathered(build, x, axes), axes,
                  {.combine = average ? Combine::kSum : Combine::kMax,
                   .mean = average,
                   .type = build.output().type});
  }
  const bool turned = pool.layout == Layout::kNchw && input.shape[1] > 1 &&
                      input.view().strides[1] == 1;
  const Order order = turned ? ChannelsLast(rank) : RowMajor(rank);
  const bool last = turned || pool.layout == Layout::kNhwc;
  const LazyTensor x =
      last ? build.InRows(input, order) : build.Dense(input, order);
  LazyTensor y =
      last ? build.Result(order) : build.Allocate(build.output(), order);
  PoolProblem problem{{x.view()},
                      y.view(),
                      {.outer = x.shape[0] * (last ? 1 : x.shape[1]),
                       .inner = last ? x.shape[order.back()] : 1,
                       .from = *MarginsOf(x, order),
                       .to = *MarginsOf(y, order)},
                      average,
                      pool.count_padding};
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t slot = 3 - axes.size() + i;
    const auto [before, after] = pool.Padding(i, x.shape[axes[i]]);
    problem.input[slot] = x.shape[axes[i]];
    problem.output[slot] = y.shape[axes[i]];
    problem.window[slot] = pool.window[i];
    problem.stride[slot] = op::At(pool.strides, i, 1);
    problem.dilation[slot] = op::At(pool.dilations, i, 1);
    problem.pad[slot] = before.value();
    problem.padded_end[slot] = x.shape[axes[i]] + after.value();
  }
  build.Add(problem);
  return y;
}

LazyTensor Lower(const op::LocalResponseNorm& norm, NodeBuilder& build) {
  const LazyTensor x = build.Settled(build.input(0));
  const Order order = x.order();
  const int axis = op::ChannelAxis(norm.layout, x.rank());
  const LazyTensor squares =
      build.Dense(build.Apply(build.Cast(x, DataType::kFloat32),
                              MapStep::Of({ActivationKind::kSquare})),
                  order);
  LazyTensor y = build.Allocate({DataType::kFloat32, x.shape}, order);
  const int64_t channels = x.shape[axis];
  build.Add(PoolProblem{.from = {squares.view()},
                        .to = y.view(),
                        .rows = RowsOf(x.shape, x.shape, order, {axis}),
                        .average = true,
                        .counts_padding = true,
                        .input = {1, 1, channels},
                        .output = {1, 1, channels},
                        .window = {1, 1, norm.size},
                        .pad = {0, 0, (norm.size - 1) / 2},
                        .padded_end = {1, 1, channels + norm.size}});
  for (const MapStep& step :
       {MapStep::Linear(norm.alpha, norm.bias), MapStep::Of(op::Function::kLog),
        MapStep::Linear(-norm.beta, 0), MapStep::Of(op::Function::kExp)}) {
    y = build.Apply(std::move(y), step);
  }
  return build.Binary(y, op::Function::kMultiply, x);
}

std::vector<Workload> KernelsOfPool(const Node& node) {
  if (node.As<op::Pool>()->window.empty()) return {ReduceProblem()};
  return {PoolProblem()};
}

}  // namespace convd
