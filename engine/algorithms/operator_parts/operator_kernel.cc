#include "engine/algorithms/operator_parts/operator_kernel.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace convd {
namespace {

constexpr int kGroupSize = 128;
constexpr size_t kGridAxes = 6;

struct ViewNames {
  std::string_view buffer, type, at, wide;
  std::array<std::string_view, kGridAxes> strides;
};
#define CONVD_VIEW(buffer, x) \
  ViewNames { buffer, x "_TYPE", x "_AT", x "_WIDE", CONVD_NUMBERED(x) }
constexpr std::array kViews = {CONVD_VIEW("dst", "DST"), CONVD_VIEW("a", "A"),
                               CONVD_VIEW("b", "B"), CONVD_VIEW("c", "C")};

}  // namespace

Candidates OnlyCandidate(std::span<const View> from, const View& to,
                         Dispatch step) {
  Plan plan = StartPlan(from, to);
  plan.steps.emplace_back(std::move(step));
  return std::vector{std::move(plan)};
}

int TypeCode(DataType type) {
  return static_cast<int>(type == DataType::kBool ? DataType::kUint8 : type);
}

Dispatch StartOperator(std::vector<std::string_view> files, int64_t items,
                       int64_t loads, const DeviceInfo& device) {
  constexpr double kInstructionsALoad = 80;
  constexpr double kLoadUs = 0.05;  // A work item has few of its own in flight.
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
          speed.launch_us + kLoadUs * static_cast<double>(loads) +
          std::max(static_cast<double>(items) * 32 / speed.bytes_per_us,
                   work * kInstructionsALoad * 2 / speed.flops_per_us)};
  dispatch.Define(kSpecializedFlag, 0).Int("COUNT", items);
  return dispatch;
}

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
    dispatch.Int(names.type, TypeCode(view.type))
        .Int(names.at, view.offset)
        .Int(names.wide, wide ? 1 : 0);
    index == 0 ? dispatch.Write(names.buffer, view.buffer)
               : dispatch.Read(names.buffer, view.buffer);
  }
  return absl::OkStatus();
}

void Rows::Cut(const std::vector<Range>& box, Piece& piece, View& from_view,
               std::vector<BoxAxis> from_axes, View& to_view,
               std::vector<BoxAxis> to_axes) {
  for (std::vector<BoxAxis>* axes : {&from_axes, &to_axes}) {
    axes->insert(axes->begin(), {outer, box[0]});
    axes->push_back({inner, box[1]});
  }
  piece.TakeDense(from_view, std::move(from_axes), &from);
  piece.TakeDense(to_view, std::move(to_axes), &to);
  outer = box[0].count;
  inner = box[1].count;
}

Rows RowsOf(const Shape& from, const Shape& to, const Order& order,
            const std::vector<int>& axes) {
  Rows rows;
  for (const int axis : order) {
    if (std::ranges::count(axes, axis) == 0) {
      rows.inner *= from[axis];
    } else if (from[axis] > 1 || to[axis] > 1) {
      rows.outer *= std::exchange(rows.inner, 1);
    }
  }
  return rows;
}

Dispatch StartRows(std::string_view file, const View& from, const View& to,
                   const Rows& rows, int64_t cells, int64_t loads,
                   const DeviceInfo& device) {
  const int64_t quads = CeilDiv(rows.inner, 4);
  Dispatch dispatch = StartOperator({"ops/rows.h", file},
                                    rows.outer * cells * quads, loads, device);
  dispatch.Int("INNER", rows.inner)
      .Divisor("QUADS", quads)
      .Int("SRC_AT", rows.from.before)
      .Int("SRC_PITCH", rows.inner + rows.from.total())
      .Int("DST_AT", rows.to.before)
      .Int("DST_PITCH", rows.inner + rows.to.total())
      .Int("SRC_TYPE", TypeCode(from.type))
      .Int("DST_TYPE", TypeCode(to.type))
      .Read("src", from.buffer)
      .Write("dst", to.buffer);
  return dispatch;
}

}  // namespace convd
