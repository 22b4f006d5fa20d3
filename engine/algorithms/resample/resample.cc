#include "engine/algorithms/resample/resample.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace convd {
namespace {

using Axis = op::Resize::Axis;

// The denominator of the first convergent of `x` that is near enough, or of the
// last that is within `limit`.
int64_t Denominator(double x, double tolerance, int64_t limit) {
  double previous = 0;
  double current = 1;
  double rest = std::abs(x);
  while (std::abs(x * current - std::round(x * current)) >
         tolerance * std::abs(x) * current) {
    rest = 1 / (rest - std::floor(rest));
    const double next = std::floor(rest) * current + previous;
    if (!(next <= static_cast<double>(limit))) break;
    previous = std::exchange(current, next);
  }
  return static_cast<int64_t>(current);
}

// How many parts a cell has, for the coordinates. For a resize it is even.
absl::StatusOr<int64_t> UnitOf(const ResampleProblem& p, int64_t reach) {
  constexpr int64_t kFine = 1 << 20;
  if (!p.resize) return 1;
  const AxisMap& map = p.output.map;
  const double extent =
      std::max(std::abs(map.slope) * static_cast<double>(p.output.size) +
                   std::abs(map.offset),
               static_cast<double>(p.input));
  const auto limit =
      static_cast<int64_t>(0x1p30 / (extent + static_cast<double>(reach) + 2));
  if (limit < 2) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "an axis of ", p.input, " cells is too long to be resized"));
  }
  // A scale of 0.6, in float32, stands for 3 / 5.
  const bool rounded = !p.resize->scales.empty() || !p.resize->region.empty();
  const int64_t least =
      2 * Denominator(map.slope, rounded ? 1e-7 : 1e-13, limit / 2);
  return least * std::max<int64_t>(std::min(limit, kFine) / least, 1);
}

// What is added to a place, in units, so that rounding down finds the cell.
int64_t NudgeOf(const op::Resize& resize, double scale, int64_t unit) {
  using enum op::Resize::Nearest;
  if (resize.interpolation != op::Interpolation::kNearest) return 0;
  if (resize.nearest_mode == kPreferFloor) return unit / 2 - 1;
  if (resize.nearest_mode == kPreferCeil) return unit / 2;
  const bool up = resize.nearest_mode == kCeil ||
                  (resize.nearest_mode == kCeilIfShrinking && scale < 1);
  return up ? unit - 1 : 0;
}

LazyTensor Resample(NodeBuilder& build, ResampleProblem problem,
                    const std::vector<Axis>& passes) {
  const Order order = build.input(0).order();
  LazyTensor x = build.Dense(build.input(0), order);
  for (const Axis& pass : passes) {
    TensorDesc desc{x.type, x.shape};
    problem.input = std::exchange(desc.shape[pass.axis], pass.size);
    problem.output = pass;
    problem.rows = RowsOf(x.shape, desc.shape, order, {pass.axis});
    const bool in_place = &pass == &passes.back() &&
                          pass.axis != order.back() &&
                          problem.rows.inner == desc.shape[order.back()];
    const LazyTensor y =
        in_place ? build.Result(order) : build.Allocate(desc, order);
    problem.from = {x.view()};
    problem.to = y.view();
    problem.rows.to = *MarginsOf(y, order);
    build.Add(problem);
    x = y;
  }
  return x;
}

// Whether the pass only repeats each of `input` cells a whole number of times.
bool Repeats(const op::Resize& resize, const Axis& pass, int64_t input) {
  const int64_t times = pass.size / input;
  const auto source = [&](int64_t cell) {
    return resize.NearestCell(
        pass.map.slope * static_cast<double>(cell) + pass.map.offset,
        pass.scale);
  };
  return resize.interpolation == op::Interpolation::kNearest &&
         resize.region.empty() && pass.size == times * input &&
         pass.map.slope == 1 / static_cast<double>(times) && source(0) == 0 &&
         source(times - 1) == 0 && source(times) == 1;
}

// One copy, from a view in which each of those axes has another inside it.
LazyTensor Repeated(NodeBuilder& build, const std::vector<Axis>& passes) {
  LazyTensor x = build.input(0);
  LazyTensor y = build.Result(x.order());
  View to = y.view();
  for (const Axis& pass : passes) {
    const int64_t times = pass.size / x.shape[pass.axis];
    x.shape.push_back(times);
    for (View& view : x.sources) view.strides.push_back(0);
    to.strides.push_back(to.strides[pass.axis]);
    to.strides[pass.axis] *= times;
  }
  build.Write(x, to);
  return y;
}

}  // namespace

// A row between each two, halfway.
Sample ResampleProblem::sample() const {
  const TensorDesc x{.shape = {9, 13, 7}};
  const op::Resize linear{
      .axes = {1},
      .sizes = {25},
      .interpolation = op::Interpolation::kLinear,
      .coordinates = op::Resize::Coordinates::kAlignCorners};
  return {ResampleProblem{.from = {DenseView(x)},
                          .to = DenseView({.shape = {9, 25, 7}}),
                          .rows = {9, 7},
                          .input = 13,
                          .output = {.size = 25, .map = {.slope = 0.5}},
                          .resize = linear},
          linear,
          {x}};
}

void ResampleProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  rows.Cut(box, piece, from[0], {{input}}, to, {{output.size}});
}

Candidates ResampleCandidates(const ResampleProblem& p,
                              const DeviceInfo& device) {
  const op::Resize resize = p.resize.value_or(
      op::Resize{.nearest_mode = op::Resize::Nearest::kFloor});
  const int filter = op::ReachOf(resize.interpolation);
  const double squeeze = resize.antialias ? std::min(p.output.scale, 1.0) : 1;
  const auto reach = static_cast<int64_t>(std::ceil(filter / squeeze));
  ASSIGN_OR_RETURN(const int64_t unit, UnitOf(p, reach));
  View from = p.from[0];
  View to = p.to;
  auto fill = static_cast<float>(p.fill);
  if (!IsFloat(from.type)) {
    HostTensor element = HostTensor::Zeros({from.type});
    element.Set(0, p.fill);
    const int64_t whole = *element.At(0).bits;
    fill = static_cast<float>(whole);
    if (SizeOf(from.type) ==
        4) {  // It moves words, which a float32 would round.
      from.type = to.type = DataType::kFloat32;
      fill = std::bit_cast<float>(static_cast<uint32_t>(whole));
    }
  }
  const auto in_units = [&](double x) {
    return std::llround(x * static_cast<double>(unit));
  };
  Dispatch dispatch =
      StartRows("ops/resample.kernel", from, to, p.rows, p.output.size,
                std::max<int64_t>(2 * reach, 1), device);
  dispatch.Int("IN_SIZE", p.input)
      .Divisor("OUT_SIZE", p.output.size)
      .Divisor("UNIT", unit)
      .Int("SLOPE", in_units(p.output.map.slope))
      .Int("OFFSET", in_units(p.output.map.offset))
      .Int("NUDGE", NudgeOf(resize, p.output.scale, unit))
      .Int("FILTER", filter)
      .Int("REACH", reach)
      .Int("BOUNDARY", static_cast<int>(p.boundary))
      .Divisor("PERIOD", p.boundary == op::PadMode::kReflect
                             ? std::max<int64_t>(2 * p.input - 2, 1)
                             : p.input)
      .Int("EXCLUDES", resize.exclude_outside ? 1 : 0)
      .Float("SQUEEZE", static_cast<float>(squeeze))
      .Float("CUBIC", resize.cubic_coefficient)
      .Float("FILL", fill);
  return OnlyCandidate(p.from, p.to, std::move(dispatch));
}

LazyTensor Lower(const op::Pad& pad, NodeBuilder& build) {
  const Shape& from = build.input(0).shape;
  const Shape& to = build.output().shape;
  const std::vector<AxisMap> maps = pad.Maps(build.operands());
  std::vector<Axis> passes;
  for (int axis = 0; axis < std::ssize(to); ++axis) {
    if (to[axis] != from[axis] || maps[axis] != AxisMap{}) {
      passes.push_back({.axis = axis, .size = to[axis], .map = maps[axis]});
    }
  }
  std::ranges::stable_partition(
      passes, [&](const Axis& a) { return a.size < from[a.axis]; });
  return Resample(build, {.boundary = pad.mode, .fill = pad.value}, passes);
}

LazyTensor Lower(const op::Resize& resize, NodeBuilder& build) {
  constexpr int kMostViewAxes = 6;
  const std::vector<Axis> passes = resize.Passes(build.operands());
  const Shape& shape = build.input(0).shape;
  if (!passes.empty() && shape.size() + passes.size() <= kMostViewAxes &&
      std::ranges::all_of(passes, [&](const Axis& a) {
        return Repeats(resize, a, shape[a.axis]);
      })) {
    return Repeated(build, passes);
  }
  return Resample(build,
                  {.boundary = resize.region.empty() ? op::PadMode::kEdge
                                                     : op::PadMode::kConstant,
                   .fill = resize.extrapolation_value,
                   .resize = resize},
                  passes);
}

}  // namespace convd
