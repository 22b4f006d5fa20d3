#include "engine/plan/verify.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace convd {
namespace {

constexpr int64_t kMaxInt = std::numeric_limits<int32_t>::max();

absl::Status AtMost(absl::StatusCode code, std::string_view step,
                    std::string_view what, int64_t value, int64_t limit) {
  if (value <= limit) return absl::OkStatus();
  return {code, absl::StrCat(step, " needs ", value, " ", what,
                             ", and the device allows ", limit)};
}

void SliceProgram(Program& program, const DeviceInfo& device) {
  std::vector<Step> steps;
  for (Step& step : program.steps) {
    const auto* whole = std::get_if<Dispatch>(&step);
    int64_t most = device.limits.group_count;
    if (whole != nullptr) {
      const double us = std::max(whole->estimated_us, whole->guarded_us);
      const auto timely =
          static_cast<int64_t>(static_cast<double>(whole->groups) * kSliceUs /
                               std::max(us, kSliceUs));
      // Fewer groups than fill the device would end no sooner.
      most = std::min(
          most, std::max(timely, int64_t{8} * device.speed.compute_units));
      most = RoundUp(most - whole->grain + 1, whole->grain);
    }
    // A grid past the index range is left whole, for Verify to refuse.
    if (whole == nullptr || whole->groups <= most || whole->groups > kMaxInt) {
      steps.push_back(std::move(step));
      continue;
    }
    for (int64_t first = 0; first < whole->groups; first += most) {
      Dispatch part = *whole;
      part.first_group += first;
      part.groups = std::min(most, whole->groups - first);
      const double share =
          static_cast<double>(part.groups) / static_cast<double>(whole->groups);
      part.estimated_us =
          std::max(part.estimated_us * share, device.speed.launch_us);
      part.guarded_us *= share;
      steps.emplace_back(std::move(part));
    }
  }
  program.steps = std::move(steps);
}

// `written` tracks which buffers hold defined values.
absl::Status VerifyStep(const Dispatch& dispatch, const Program& program,
                        const DeviceInfo& device, std::vector<bool>& written) {
  constexpr auto kDevice = absl::StatusCode::kFailedPrecondition;
  constexpr auto kSize = absl::StatusCode::kResourceExhausted;
  const DeviceLimits& limits = device.limits;
  const std::string_view name = dispatch.name();
  RETURN_IF_ERROR(AtMost(kDevice, name, "as its compute capability",
                         dispatch.ptx_target, device.ptx_target));
  RETURN_IF_ERROR(AtMost(kDevice, name, "work items in a group",
                         dispatch.group_size, limits.group_size));
  RETURN_IF_ERROR(AtMost(kDevice, name, "bytes of local memory",
                         dispatch.local_bytes(), UsableLocalBytes(device)));
  RETURN_IF_ERROR(AtMost(kDevice, name, "buffers",
                         std::ssize(dispatch.bindings), limits.bindings));
  RETURN_IF_ERROR(AtMost(kDevice, name, "loop iterations",
                         dispatch.loop_iterations, limits.loop_iterations));
  RETURN_IF_ERROR(
      AtMost(kSize, name, "work groups", dispatch.groups, limits.group_count));
  RETURN_IF_ERROR(AtMost(
      kSize, name, "work items",
      (dispatch.first_group + dispatch.groups) * dispatch.group_size, kMaxInt));
  if (dispatch.groups < 1) {
    return absl::InternalError(absl::StrCat(name, " has an empty grid"));
  }
  for (const Parameter& parameter : dispatch.parameters) {
    if (!std::in_range<int32_t>(parameter.value)) {
      return absl::ResourceExhaustedError(
          absl::StrCat(name, " needs ", parameter.name, " = ", parameter.value,
                       ", which passes 32 bits"));
    }
    if (parameter.kind == Parameter::Kind::kDivisor && parameter.value < 1) {
      return absl::InternalError(
          absl::StrCat(name, " divides by ", parameter.value));
    }
  }
  for (const Binding& binding : dispatch.bindings) {
    const Buffer& buffer = program.buffers[binding.buffer];
    const bool counters = buffer.role == Role::kCounters;
    RETURN_IF_ERROR(AtMost(kSize, name, "bytes in one binding", buffer.bytes,
                           counters ? kCounterBytes : MaxBindingBytes(device)));
    const bool writable = counters || buffer.role == Role::kScratch ||
                          buffer.role == Role::kOutput;
    if (binding.writes ? !writable : !written[binding.buffer]) {
      return absl::InternalError(absl::StrCat(
          name, binding.writes ? " writes the read-only " : " reads the unset ",
          binding.name));
    }
    if (binding.writes) written[binding.buffer] = true;
  }
  return absl::OkStatus();
}

absl::Status VerifyStep(const Copy& copy, const Program& program,
                        const DeviceInfo& /*device*/,
                        std::vector<bool>& written) {
  int64_t from_end = copy.from_offset + copy.run;
  int64_t to_end = copy.to_offset + copy.run;
  for (const Copy::Axis& axis : copy.axes) {
    from_end += (axis.count - 1) * axis.from_stride;
    to_end += (axis.count - 1) * axis.to_stride;
  }
  if (!written[copy.from] || copy.from_offset < 0 || copy.to_offset < 0 ||
      from_end > program.buffers[copy.from].bytes ||
      to_end > program.buffers[copy.to].bytes) {
    return absl::InternalError("a copy leaves its buffers or reads unset ones");
  }
  written[copy.to] = true;
  return absl::OkStatus();
}

absl::Status VerifyProgram(const Program& program, const DeviceInfo& device) {
  std::vector<bool> written;
  for (const Buffer& buffer : program.buffers) {
    RETURN_IF_ERROR(AtMost(absl::StatusCode::kResourceExhausted, "the plan",
                           "bytes in one buffer", buffer.bytes,
                           device.limits.buffer_bytes));
    written.push_back(buffer.bytes == 0 || (buffer.role != Role::kScratch &&
                                            buffer.role != Role::kOutput));
  }
  for (const Step& step : program.steps) {
    RETURN_IF_ERROR(std::visit(
        [&](const auto& s) { return VerifyStep(s, program, device, written); },
        step));
  }
  for (size_t id = 0; id < written.size(); ++id) {
    if (program.buffers[id].role == Role::kOutput && !written[id]) {
      return absl::InternalError("no step writes an output");
    }
  }
  return absl::OkStatus();
}

}  // namespace

int64_t MaxBindingBytes(const DeviceInfo& device) {
  return std::min(device.limits.binding_bytes, kMaxIndexedBytes);
}

int64_t UsableLocalBytes(const DeviceInfo& device) {
  return device.limits.local_bytes - kCompilerLocalBytes;
}

void SliceGrids(Plan& plan, const DeviceInfo& device) {
  for (Program& preparation : plan.preparations) {
    SliceProgram(preparation, device);
  }
  SliceProgram(plan, device);
}

absl::Status Verify(const Plan& plan, const DeviceInfo& device) {
  RETURN_IF_ERROR(VerifyProgram(plan, device));
  for (const Program& preparation : plan.preparations) {
    RETURN_IF_ERROR(VerifyProgram(preparation, device));
  }
  return absl::OkStatus();
}

}  // namespace convd
