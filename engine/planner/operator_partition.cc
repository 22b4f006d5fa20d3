#include "engine/planner/operator_partition.h"

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "engine/plan/verify.h"

namespace convd {
namespace {

using Box = std::vector<Range>;

// A box of the workload, and a plan with the workload's own buffers that has
// the copies of what the box reads.
class Part {
 public:
  Part(const Workload& whole, const Box& box, const DeviceInfo& device)
      : plan_(StartPlan(whole.from(), whole.to())),
        piece_(plan_, kOutputBuffer, device),
        workload_(whole.Cut(box, piece_)) {}
  Part(const Part&) = delete;

  const Workload& workload() const { return workload_; }

  // With `inner`, the plan of `workload()`, between the copies.
  Plan Finish(const Plan& inner) && {
    std::vector<BufferId> more;
    for (size_t index = 1; index < workload_.from().size(); ++index)
      more.push_back(piece_.BufferFor(InputBuffer(index)));
    plan_.Splice(inner, piece_.BufferFor(kInputBuffer),
                 piece_.BufferFor(kOutputBuffer), more);
    piece_.Finish();
    return std::move(plan_);
  }

  int64_t CountCopiedRuns() && {
    piece_.Finish();
    int64_t runs = 0;
    for (const Step& step : plan_.steps) runs += RunsOf(std::get<Copy>(step));
    return runs;
  }

 private:
  Plan plan_;
  Piece piece_;
  Workload workload_;
};

// The first is the larger. A long axis is cut where vectors stay aligned.
std::array<Box, 2> Halves(const Box& box, size_t axis) {
  constexpr int64_t kAlignment = 16;
  const int64_t count = box[axis].count;
  const int64_t low =
      RoundUp(CeilDiv(count, 2), count >= 4 * kAlignment ? kAlignment : 1);
  std::array halves = {box, box};
  halves[0][axis].count = low;
  halves[1][axis] = {box[axis].first + low, count - low};
  return halves;
}

// Of the axes that make the largest buffer smaller, the one whose copies have
// the fewest runs. If every buffer fits already, the plan's own scratch or grid
// is too large, and any axis may help.
std::optional<size_t> AxisToHalve(const Workload& whole, const Box& box,
                                  int64_t largest, const DeviceInfo& device) {
  std::optional<size_t> best;
  int64_t fewest = 0;
  for (size_t axis = 0; axis < box.size(); ++axis) {
    if (box[axis].count == 1) continue;
    Part half(whole, Halves(box, axis)[0], device);
    if (largest > MaxBindingBytes(device) &&
        LargestBuffer(half.workload()) >= largest)
      continue;
    const int64_t runs = std::move(half).CountCopiedRuns();
    if (best && runs >= fewest) continue;
    best = axis;
    fewest = runs;
  }
  return best;
}

}  // namespace

absl::StatusOr<Plan> PartitionOperator(const Workload& workload,
                                       const absl::Status& failure,
                                       const DeviceInfo& device,
                                       const PlanPiece& plan_piece) {
  std::vector<Box> pending(1);
  for (const int64_t size : workload.extents()) pending[0].push_back({0, size});
  if (pending[0].empty()) return failure;
  Plan plan = StartPlan(workload.from(), workload.to());
  plan.universal = false;
  std::vector<BufferId> more;
  for (size_t index = 1; index < workload.from().size(); ++index)
    more.push_back(InputBuffer(index));
  int pieces = 0;
  while (!pending.empty()) {
    const Box box = std::move(pending.back());
    pending.pop_back();
    Part part(workload, box, device);
    const absl::StatusOr<Plan> inner = plan_piece(part.workload());
    if (inner.ok()) {
      plan.Splice(std::move(part).Finish(*inner), kInputBuffer, kOutputBuffer,
                  more);
      ++pieces;
      continue;
    }
    const std::optional<size_t> axis =
        AxisToHalve(workload, box, LargestBuffer(part.workload()), device);
    if (!absl::IsResourceExhausted(inner.status()) || !axis ||
        pieces >= kMaxPieces) {
      return inner.status();
    }
    const auto [low, high] = Halves(box, *axis);
    pending.insert(pending.end(), {high, low});
  }
  plan.variant = absl::StrCat(pieces, " pieces");
  RETURN_IF_ERROR(Verify(plan, device));
  return plan;
}

}  // namespace convd
