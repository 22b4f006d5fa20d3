#include "engine/ops/kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace convd {
namespace {

constexpr int kGroupSize = 128;
constexpr size_t kGridAxes = 6;
// What llvmpipe counts for the lanes of one load or store.
constexpr int64_t kLaneLoops = 5;

// ops/map.kernel's codes.
constexpr int kFirstElementwise = 16;
constexpr int kToHalf = 32;
constexpr int kToInteger = 33;
constexpr int kAddIntegers = 34;
// The most rounds that its powers or its ranges add to a work item's loops.
constexpr int64_t kMapLoops = 256;
// How ops/integers.h takes a 64-bit argument.
constexpr int kLowBits = 24;
constexpr int64_t kLowMask = (1 << kLowBits) - 1;

using Names = std::array<std::string_view, kGridAxes>;
#define CONVD_NUMBERED(x) Names{x "_0", x "_1", x "_2", x "_3", x "_4", x "_5"}

struct ViewNames {
  std::string_view buffer, type, at, wide;
  Names strides;
};
#define CONVD_VIEW(buffer, x) \
  ViewNames { buffer, x "_TYPE", x "_AT", x "_WIDE", CONVD_NUMBERED(x) }
constexpr std::array kViews = {CONVD_VIEW("dst", "DST"), CONVD_VIEW("a", "A"),
                               CONVD_VIEW("b", "B"), CONVD_VIEW("c", "C")};

// `loads` is what a work item makes, each of four elements.
Dispatch Start(std::vector<std::string_view> files, int64_t items,
               int64_t loads, const DeviceInfo& device) {
  constexpr double kInstructionsALoad = 80;
  const DeviceSpeed& speed = device.speed;
  const double work =
      static_cast<double>(items) * (static_cast<double>(loads) + 1);
  files.insert(files.begin(), "ops/tensor.h");
  Dispatch dispatch{
      .files = std::move(files),
      .group_size = kGroupSize,
      .groups = CeilDiv(items, kGroupSize),
      .loop_iterations = (loads + 1) * (kLaneLoops + 3) + 64,
      .estimated_us =
          speed.launch_us +
          std::max(static_cast<double>(items) * 32 / speed.bytes_per_us,
                   work * kInstructionsALoad * 2 / speed.flops_per_us)};
  dispatch.Define("SPECIAL", 0).Int("COUNT", items);
  return dispatch;
}

int64_t Product(const Shape& sizes) {
  return TensorDesc{.shape = sizes}.elements();
}

// What ops/strided.h needs. `views` are `dst`, then those that are read.
absl::Status AddGrid(Dispatch& dispatch, Shape grid, int64_t inner,
                     std::span<View> views) {
  if (grid.size() > kGridAxes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the tensors' strides leave ", grid.size(),
                     " separate axes, which passes the limit of ", kGridAxes));
  }
  grid.resize(kGridAxes, 1);
  dispatch.Int("INNER", inner);
  for (size_t axis = 0; axis + 1 < kGridAxes; ++axis) {
    dispatch.Divisor(CONVD_NUMBERED("SIZE")[axis], grid[axis]);
  }
  for (size_t index = 0; index < views.size(); ++index) {
    View& view = views[index];
    const ViewNames& names = kViews[index];
    view.strides.resize(kGridAxes);
    bool wide = view.strides[0] == 1 && view.offset % 4 == 0;
    for (size_t axis = 0; axis < kGridAxes; ++axis) {
      dispatch.Int(names.strides[axis], view.strides[axis]);
      wide = wide && (axis == 0 || view.strides[axis] % 4 == 0);
    }
    dispatch.Int(names.type, static_cast<int>(view.type))
        .Int(names.at, view.offset)
        .Int(names.wide, wide ? 1 : 0);
    index == 0 ? dispatch.Write(names.buffer, view.buffer)
               : dispatch.Read(names.buffer, view.buffer);
  }
  return absl::OkStatus();
}

// What ops/rows.h needs. The operator's axes give `cells` outputs.
Dispatch StartRows(std::string_view file, const Rows& rows, int64_t cells,
                   int64_t loads, const DeviceInfo& device) {
  const int64_t quads = CeilDiv(rows.inner, 4);
  Dispatch dispatch =
      Start({"ops/rows.h", file}, rows.outer * cells * quads, loads, device);
  dispatch.Int("INNER", rows.inner)
      .Divisor("QUADS", quads)
      .Int("SRC_TYPE", static_cast<int>(rows.from.type))
      .Int("DST_TYPE", static_cast<int>(rows.to.type))
      .Read("src", rows.from.buffer)
      .Write("dst", rows.to.buffer);
  return dispatch;
}

// The least and the greatest value of an integer type.
std::pair<double, double> RangeOf(DataType type) {
  const bool is_signed = Name(type).starts_with("int");
  const double end = std::exp2(8 * SizeOf(type) - (is_signed ? 1 : 0));
  return {is_signed ? -end : 0, std::floor(std::nextafter(end, 0))};
}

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

// How many parts a cell has, for a resize's coordinates. It is even.
absl::StatusOr<int64_t> UnitOf(const ResampleJob& job, int64_t reach) {
  constexpr int64_t kFine = 1 << 20;
  const double extent =
      std::max(std::abs(job.map.slope) * static_cast<double>(job.output) +
                   std::abs(job.map.offset),
               static_cast<double>(job.input));
  const auto limit =
      static_cast<int64_t>(0x1p30 / (extent + static_cast<double>(reach) + 2));
  if (limit < 2) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "an axis of ", job.input, " cells is too long to be resized"));
  }
  // A scale of 0.6, in float32, stands for 3 / 5.
  const bool rounded =
      !job.resize->scales.empty() || !job.resize->region.empty();
  const int64_t least =
      2 * Denominator(job.map.slope, rounded ? 1e-7 : 1e-13, limit / 2);
  return least * std::max<int64_t>(std::min(limit, kFine) / least, 1);
}

}  // namespace

Instruction Instruction::Of(const Activation& activation) {
  return {.code = static_cast<int>(activation.kind),
          .alpha = activation.alpha,
          .beta = activation.beta};
}

Instruction Instruction::Of(op::Elementwise::Kind kind) {
  return {kFirstElementwise + static_cast<int>(kind)};
}

Instruction Instruction::RoundingTo(DataType type) {
  if (type == DataType::kFloat16) return {kToHalf};
  const auto [low, high] = RangeOf(type);
  const auto nearest = static_cast<float>(high);
  return {.code = kToInteger,
          .alpha = static_cast<float>(low),
          .beta = nearest > high ? std::nextafter(nearest, 0.0F) : nearest};
}

Instruction Instruction::AddingIntegers() { return {kAddIntegers}; }

absl::StatusOr<Dispatch> KernelFor(MapJob job, const DeviceInfo& device) {
  Expression& e = job.expression;
  std::vector<View> views = {job.to};
  views.insert(views.end(), e.sources.begin(), e.sources.end());
  if (e.steps.empty() && !e.counts && views[0].type == views[1].type &&
      SizeOf(job.to.type) >= 4) {
    // A copy moves words, since a float32 holds no wider integer.
    const int words = SizeOf(job.to.type) / 4;
    e.shape.push_back(words);
    for (View& view : views) {
      view.type = DataType::kFloat32;
      view.offset *= words;
      for (int64_t& stride : view.strides) stride *= words;
      view.strides.push_back(1);
    }
  }
  Shape grid = Collapse(e.shape, views);
  const int64_t inner = std::exchange(grid[0], CeilDiv(grid[0], 4));
  Dispatch dispatch = Start(
      {"lib/activation.h", "ops/strided.h", "ops/integers.h", "ops/map.kernel"},
      Product(grid), std::ssize(e.sources), device);
  dispatch.Define("ACTIVATION", 0)
      .Int("SOURCES", std::ssize(e.sources))
      .Int("STEPS", std::ssize(e.steps))
      .Int("COUNTS", e.counts ? 1 : 0)
      .Int("INTEGERS", static_cast<int>(job.integers.mode))
      .Int("START_HIGH", job.integers.start >> kLowBits)
      .Int("START_LOW", job.integers.start & kLowMask)
      .Int("STEP_HIGH", job.integers.step >> kLowBits)
      .Int("STEP_LOW", job.integers.step & kLowMask);
  dispatch.loop_iterations += kMapLoops;
  e.steps.resize(Expression::kMaxSteps);
  for (size_t i = 0; i < e.steps.size(); ++i) {
    dispatch.Int(CONVD_NUMBERED("OP")[i], e.steps[i].code)
        .Int(CONVD_NUMBERED("WITH")[i], e.steps[i].with)
        .Float(CONVD_NUMBERED("ALPHA")[i], e.steps[i].alpha)
        .Float(CONVD_NUMBERED("BETA")[i], e.steps[i].beta);
  }
  views.resize(kViews.size(), View{views[1].buffer});
  RETURN_IF_ERROR(AddGrid(dispatch, grid, inner, views));
  return dispatch;
}

absl::StatusOr<Dispatch> KernelFor(MatMulJob job, const DeviceInfo& device) {
  const size_t stack = job.shape.size() - 2;
  const int64_t rows = job.shape[stack];
  const int64_t columns = job.shape[stack + 1];
  // Along the columns, then the rows.
  const std::array<Shape, 3> strides = {
      Shape{job.to.strides[stack + 1], job.to.strides[stack]},
      Shape{0, job.a.strides[stack]}, Shape{job.b.strides[stack + 1], 0}};
  std::array views = {job.to, job.a, job.b};
  job.shape.resize(stack);
  Shape grid = Collapse(job.shape, views);
  grid.insert(grid.begin(), {CeilDiv(columns, 4), CeilDiv(rows, 4)});
  for (size_t i = 0; i < views.size(); ++i) {
    views[i].strides.insert(views[i].strides.begin(), strides[i].begin(),
                            strides[i].end());
  }
  Dispatch dispatch = Start({"ops/strided.h", "ops/matmul.kernel"},
                            Product(grid), 2 * job.depth, device);
  dispatch.loop_iterations = job.depth * (2 * kLaneLoops + 2) + 64;
  dispatch.Int("ROWS", rows)
      .Int("DEPTH", job.depth)
      .Int("A_STEP", job.a.strides[stack + 1])
      .Int("B_STEP", job.b.strides[stack]);
  RETURN_IF_ERROR(AddGrid(dispatch, grid, columns, views));
  return dispatch;
}

absl::StatusOr<Dispatch> KernelFor(const PoolJob& job,
                                   const DeviceInfo& device) {
  constexpr double kMaxTaps = 1 << 24;  // They are counted in a float32.
  const Dims& window = job.window;
  if (static_cast<double>(window[0] * window[1]) *
          static_cast<double>(window[2]) >
      kMaxTaps) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the window passes the limit of ",
                     static_cast<int>(kMaxTaps), " cells"));
  }
  Dispatch dispatch = StartRows("ops/pool.kernel", job.rows, Volume(job.output),
                                Volume(window), device);
  using Axes = std::array<std::string_view, 3>;
#define CONVD_AXES(x) Axes{x "_D", x "_H", x "_W"}[axis]
  for (int axis = kDepth; axis <= kWidth; ++axis) {
    dispatch.Int(CONVD_AXES("IN"), job.input[axis])
        .Divisor(CONVD_AXES("OUT"), job.output[axis])
        .Int(CONVD_AXES("WINDOW"), window[axis])
        .Int(CONVD_AXES("STRIDE"), job.stride[axis])
        .Int(CONVD_AXES("DILATION"), job.dilation[axis])
        .Int(CONVD_AXES("PAD"), job.pad[axis])
        .Int(CONVD_AXES("END"), job.padded_end[axis]);
  }
  const DataType type = job.rows.from.type;
  dispatch.Int("AVERAGE", job.average ? 1 : 0)
      .Int("COUNTS_PADDING", job.counts_padding ? 1 : 0)
      .Float("LOWEST", IsFloat(type) ? -std::numeric_limits<float>::infinity()
                                     : static_cast<float>(RangeOf(type).first));
  return dispatch;
}

absl::StatusOr<Dispatch> KernelFor(const ReduceJob& job,
                                   const DeviceInfo& device) {
  const int64_t turns = CeilDiv(job.length, job.parts());
  Dispatch dispatch =
      StartRows("ops/reduce.kernel", job.rows, job.parts(), turns + 1, device);
  dispatch.Int("LENGTH", job.length)
      .Divisor("PARTS", job.parts())
      .Int("TURNS", turns)
      .Int("MEASURE", static_cast<int>(job.measure))
      .Int("COMBINE", static_cast<int>(job.combine))
      .Float("FACTOR", job.factor)
      .Read("centers", job.measure == Measure::kValue ? job.rows.from.buffer
                                                      : job.centers);
  return dispatch;
}

absl::StatusOr<Dispatch> KernelFor(ResampleJob job, const DeviceInfo& device) {
  static const op::Resize kPad = {.nearest_mode = op::NearestMode::kFloor};
  const op::Resize& resize = job.resize != nullptr ? *job.resize : kPad;
  const int filter = static_cast<int>(resize.interpolation);
  const double squeeze = resize.antialias ? std::min(job.map.scale, 1.0) : 1;
  const auto reach = static_cast<int64_t>(std::ceil(filter / squeeze));
  const absl::StatusOr<int64_t> unit =
      job.resize != nullptr ? UnitOf(job, reach) : 1;
  if (!unit.ok()) return unit.status();
  // By NearestMode.
  const std::array<int64_t, 5> nudges = {*unit / 2 - 1, *unit / 2, 0, *unit - 1,
                                         job.map.scale < 1 ? *unit - 1 : 0};

  auto fill = static_cast<float>(job.fill);
  if (const DataType type = job.rows.from.type; !IsFloat(type)) {
    const auto [low, high] = RangeOf(type);
    const auto whole = static_cast<int64_t>(
        std::isnan(job.fill) ? 0 : std::clamp(job.fill, low, high));
    fill = static_cast<float>(whole);
    if (SizeOf(type) == 4) {
      job.rows.from.type = job.rows.to.type = DataType::kFloat32;
      fill = std::bit_cast<float>(static_cast<uint32_t>(whole));
    }
  }
  const auto in_units = [&](double x) {
    return std::llround(x * static_cast<double>(*unit));
  };
  Dispatch dispatch = StartRows("ops/resample.kernel", job.rows, job.output,
                                std::max<int64_t>(2 * reach, 1), device);
  dispatch.Int("IN_SIZE", job.input)
      .Divisor("OUT_SIZE", job.output)
      .Divisor("UNIT", *unit)
      .Int("SLOPE", in_units(job.map.slope))
      .Int("OFFSET", in_units(job.map.offset))
      .Int("NUDGE",
           filter == 0 ? nudges[static_cast<int>(resize.nearest_mode)] : 0)
      .Int("FILTER", filter)
      .Int("REACH", reach)
      .Int("BOUNDARY", static_cast<int>(job.boundary))
      .Divisor("PERIOD", job.boundary == op::PadMode::kReflect
                             ? std::max<int64_t>(2 * job.input - 2, 1)
                             : job.input)
      .Int("EXCLUDES", resize.exclude_outside ? 1 : 0)
      .Float("SQUEEZE", static_cast<float>(squeeze))
      .Float("CUBIC", resize.cubic_coefficient)
      .Float("FILL", fill);
  return dispatch;
}

void SpecializeOperator(Dispatch& dispatch) {
  dispatch.Specialize();
  dispatch.parameters.front().value = 1;  // SPECIAL
}

DataType OutputTypeOf(const Dispatch& dispatch) {
  return static_cast<DataType>(
      std::ranges::find(dispatch.parameters, kViews[0].type, &Parameter::name)
          ->value);
}

}  // namespace convd
