#include "engine/algorithms/map/map.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "common/status_macros.h"
#include "engine/algorithms/operator_parts/operator_kernel.h"

namespace convd {
namespace {

// A step's code is an ActivationKind, or one of these, or kFirstFunction plus
// an op::Function.
enum Code : uint8_t {
  kToHalf = kActivations.size(),
  kToInteger,
  kToBool,
  kFirstFunction,
};

// The most rounds that its powers or its ranges add to a work item's loops.
constexpr int64_t kMapLoops = 256;
// How ops/integers.h takes a 64-bit argument.
constexpr int kLowBits = 24;
constexpr int64_t kLowMask = (1 << kLowBits) - 1;

// A copy moves words, since a float32 holds no wider integer.
void CopyAsWords(Shape& shape, std::span<View> views) {
  const int words = SizeOf(views[0].type) / 4;
  shape.push_back(words);
  for (View& view : views) {
    view.type = DataType::kFloat32;
    view.offset *= words;
    for (int64_t& stride : view.strides) stride *= words;
    view.strides.push_back(1);
  }
}

// A copy of narrow elements moves words too, if its collapsed views allow that.
void PackIntoWords(Shape& grid, std::span<View> views) {
  const int each = 4 / std::min(SizeOf(views[0].type), 4);
  const auto is_whole = [&](int64_t count) { return count % each == 0; };
  const auto can_pack = [&](const View& view) {
    return view.strides[0] == 1 && is_whole(view.offset) &&
           std::all_of(view.strides.begin() + 1, view.strides.end(), is_whole);
  };
  if (!is_whole(grid[0]) || !std::ranges::all_of(views, can_pack)) return;
  grid[0] /= each;
  for (View& view : views) {
    view.type = DataType::kFloat32;
    view.offset /= each;
    for (int64_t& stride : std::span(view.strides).subspan(1)) stride /= each;
  }
}

// Where the first source is contiguous along another axis than the output,
// neighbouring work items take a tile of both axes. They then share what the
// cache fetches.
void TileTransposition(Shape& grid, std::span<View> views) {
  constexpr int64_t kTileWidth = 32;
  constexpr size_t kMostAxes = 5;  // It adds one.
  const Shape& from = views[1].strides;
  const auto inner = std::ranges::find(from, 1) - from.begin();
  const int64_t width = std::gcd(grid[0], kTileWidth);
  if (inner == 0 || inner == std::ssize(grid) || from[0] == 0 || width < 8 ||
      grid.size() > kMostAxes) {
    return;
  }
  const auto rearrange = [&](Shape& list, int64_t between_tiles) {
    std::rotate(list.begin() + 1, list.begin() + inner,
                list.begin() + inner + 1);
    list.insert(list.begin() + 2, between_tiles);
  };
  rearrange(grid, std::exchange(grid[0], width) / width);
  for (View& view : views) rearrange(view.strides, view.strides[0] * width);
}

}  // namespace

MapStep MapStep::Of(const Activation& activation) {
  return {.code = static_cast<int>(activation.kind),
          .alpha = activation.alpha,
          .beta = activation.beta};
}

MapStep MapStep::Of(op::Function function) {
  return {kFirstFunction + static_cast<int>(function)};
}

MapStep MapStep::Linear(double scale, double shift) {
  return Of({ActivationKind::kLinear, static_cast<float>(scale),
             static_cast<float>(shift)});
}

MapStep MapStep::RoundingTo(DataType type) {
  if (type == DataType::kFloat16) return {kToHalf};
  if (type == DataType::kBool) return {kToBool};
  const auto [low, high] = RangeOf(type);
  const auto nearest = static_cast<float>(high);
  return {.code = kToInteger,
          .alpha = static_cast<float>(low),
          .beta = nearest > high ? std::nextafter(nearest, 0.0F) : nearest};
}

// A product in which one operand is broadcast.
Sample MapProblem::sample() const {
  const TensorDesc x{.shape = {9, 13, 7}};
  const TensorDesc rows{.shape = {9, 1, 7}};
  MapProblem small{
      {DenseView(x), DenseView(rows)},
      DenseView(x),
      x.shape,
      {MapStep::Of(op::Function::kMultiply), MapStep::Linear(1, 0)}};
  small.from[1].strides[1] = 0;
  small.steps[0].with = 1;
  return {small, op::Elementwise{op::Function::kMultiply}, {x, rows}};
}

void MapProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  for (View& view : from) piece.TakeStrided(view, box);
  piece.TakeStrided(to, box);
  shape = ShapeOf(box);
}

Candidates MapCandidates(const MapProblem& problem, const DeviceInfo& device) {
  Shape shape = problem.shape;
  std::vector<View> views = {problem.to};
  views.insert(views.end(), problem.from.begin(), problem.from.end());
  const bool copies = problem.steps.empty() && !problem.counts &&
                      views[0].type == views[1].type;
  if (copies && SizeOf(problem.to.type) >= 4) CopyAsWords(shape, views);
  Shape grid = Collapse(shape, views);
  if (copies) PackIntoWords(grid, views);
  TileTransposition(grid, views);
  const int64_t inner = std::exchange(grid[0], CeilDiv(grid[0], 4));
  Dispatch dispatch = StartOperator(
      {"lib/activation.h", "ops/strided.h", "ops/elements.h", "ops/integers.h",
       "ops/map.kernel"},
      TensorDesc{.shape = grid}.elements(), std::ssize(problem.from), device);
  const IntegerWork& integers = problem.integers;
  dispatch.Define("ACTIVATION", 0)
      .Define("TO_HALF", kToHalf)
      .Define("TO_INTEGER", kToInteger)
      .Define("TO_BOOL", kToBool)
      .Define("FIRST_FUNCTION", kFirstFunction)
      .Int("SOURCES", std::ssize(problem.from))
      .Int("STEPS", std::ssize(problem.steps))
      .Int("COUNTS", problem.counts ? 1 : 0)
      .Int("INTEGERS", static_cast<int>(integers.mode))
      .Int("START_HIGH", integers.start >> kLowBits)
      .Int("START_LOW", integers.start & kLowMask)
      .Int("STEP_HIGH", integers.step >> kLowBits)
      .Int("STEP_LOW", integers.step & kLowMask);
  dispatch.loop_iterations += kMapLoops;
  for (size_t i = 0; i < MapProblem::kMaxSteps; ++i) {
    const MapStep step =
        i < problem.steps.size() ? problem.steps[i] : MapStep();
    dispatch.Int(CONVD_NUMBERED("OP")[i], step.code)
        .Int(CONVD_NUMBERED("WITH")[i], step.with)
        .Float(CONVD_NUMBERED("ALPHA")[i], step.alpha)
        .Float(CONVD_NUMBERED("BETA")[i], step.beta);
  }
  views.resize(1 + MapProblem::kMaxSources, View{views[1].buffer});
  RETURN_IF_ERROR(AddGrid(dispatch, grid, inner, views));
  return OnlyCandidate(problem.from, problem.to, std::move(dispatch));
}

}  // namespace convd
