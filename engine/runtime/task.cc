#include "engine/runtime/task.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>

#include "absl/container/inlined_vector.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "engine/plan/verify.h"
#include "engine/source/source.h"

namespace convd {
namespace {

constexpr std::string_view kRefusedKernel = "convd/refused-kernel";

// The device copies rows; further axes repeat that.
absl::Status QueueCopy(Device& device, DeviceBuffer& from, DeviceBuffer& to,
                       CopyRows rows, std::span<const Copy::Axis> axes) {
  if (axes.size() == 1) {
    rows.rows = axes[0].count;
    rows.from_pitch = axes[0].from_stride;
    rows.to_pitch = axes[0].to_stride;
  }
  if (axes.size() <= 1) return device.Copy(from, to, rows);
  for (int64_t i = 0; i < axes.back().count; ++i) {
    RETURN_IF_ERROR(
        QueueCopy(device, from, to, rows, axes.first(axes.size() - 1)));
    rows.from_offset += axes.back().from_stride;
    rows.to_offset += axes.back().to_stride;
  }
  return absl::OkStatus();
}

}  // namespace

Schedule OnePass(const Program& program) {
  Schedule schedule(program.steps.size());
  std::iota(schedule.begin(), schedule.end(), 0);
  return schedule;
}

std::optional<std::string> RefusedKernel(const absl::Status& status) {
  const auto key = status.GetPayload(kRefusedKernel);
  return key ? std::optional(std::string(*key)) : std::nullopt;
}

absl::Status Task::QueueStep(Device& device, int index) {
  const Step& step = compiled_.program.steps[index];
  if (const auto* copy = std::get_if<Copy>(&step)) {
    return QueueCopy(
        device, *buffers_[copy->from].device, *buffers_[copy->to].device,
        {copy->from_offset, copy->to_offset, copy->run}, copy->axes);
  }
  const auto& dispatch = std::get<Dispatch>(step);
  absl::InlinedVector<DeviceBuffer*, 8> bound;
  for (const Binding& binding : dispatch.bindings) {
    bound.push_back(buffers_[binding.buffer].device.get());
  }
  absl::Status status = device.Run({compiled_.kernels[index].get(), bound,
                                    compiled_.arguments[index],
                                    dispatch.group_size, dispatch.groups});
  if (!absl::IsInternal(status)) return status;
  status = absl::InternalError(
      absl::StrCat(dispatch.name(), " failed to launch: ", status.message()));
  status.SetPayload(kRefusedKernel, absl::Cord(KernelKey(dispatch)));
  return status;
}

const CompiledMegakernel* Task::NextMegakernel() const {
  for (const CompiledMegakernel& megakernel : compiled_.megakernels) {
    if (std::ranges::equal(
            std::views::iota(megakernel.first_step, megakernel.end_step()),
            std::span(schedule_).subspan(next_) |
                std::views::take(megakernel.members.size()))) {
      return &megakernel;
    }
  }
  return nullptr;
}

absl::Status Task::QueueMegakernel(Device& device,
                                   const CompiledMegakernel& megakernel) {
  static constexpr std::array<int32_t, 1> kUnused{};
  std::vector<DeviceBuffer*> bound;
  bound.reserve(megakernel.buffers.size());
  for (const BufferId id : megakernel.buffers)
    bound.push_back(buffers_[id].device.get());
  return device.Run({megakernel.kernel.get(), bound, kUnused,
                     Megakernel::kGroupSize, megakernel.groups});
}

absl::Status Task::QueueSlice(Device& device) {
  if (next_ == 0) {
    for (const BoundBuffer& buffer : buffers_) {
      if (buffer.from.empty()) continue;
      RETURN_IF_ERROR(device.Upload(*buffer.device, buffer.from));
    }
  }
  for (slice_us_ = 0; next_ < schedule_.size(); ++next_) {
    const int index = schedule_[next_];
    if (index == kTimestamp) {
      ASSIGN_OR_RETURN(timestamps_.emplace_back(), device.Mark(true));
      continue;
    }
    if (slice_us_ >= kSliceUs) return absl::OkStatus();
    if (const CompiledMegakernel* megakernel = NextMegakernel()) {
      slice_us_ += megakernel->estimated_us;
      next_ += megakernel->members.size() - 1;
      RETURN_IF_ERROR(QueueMegakernel(device, *megakernel));
      continue;
    }
    const Step& step = compiled_.program.steps[index];
    const auto* dispatch = std::get_if<Dispatch>(&step);
    slice_us_ +=
        EstimatedUs(step) + (dispatch != nullptr ? dispatch->guarded_us : 0);
    RETURN_IF_ERROR(QueueStep(device, index));
  }
  for (const BoundBuffer& buffer : buffers_) {
    if (buffer.to.empty()) continue;
    RETURN_IF_ERROR(device.Download(*buffer.device, buffer.to));
  }
  all_queued_ = true;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int64_t>> Task::Timestamps() {
  std::vector<int64_t> times;
  for (const auto& event : timestamps_) {
    RETURN_IF_ERROR(event->Wait());
    ASSIGN_OR_RETURN(times.emplace_back(), event->Nanoseconds());
  }
  return times;
}

}  // namespace convd
