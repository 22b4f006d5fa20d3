#include "engine/algorithms/parts/cost.h"

#include <algorithm>

namespace convd {
namespace {

// What one compute unit holds at once. Most GPUs are within a factor of two.
constexpr int64_t kWorkItems = 2048;
// A lone work item's pace.
constexpr double kInstructionUs = 0.001;
constexpr double kRoundTripUs = 0.3;
// The share of the limits below the largest that is not hidden behind it.
constexpr double kExposed = 0.3;

}  // namespace

double EstimateUs(const Dispatch& dispatch, const Work& work,
                  const DeviceInfo& device) {
  const DeviceSpeed& speed = device.speed;
  const int64_t per_unit = CeilDiv(dispatch.groups, speed.compute_units);
  const int64_t resident = std::max<int64_t>(
      std::min<int64_t>(kUnitRegisters / work.registers, kWorkItems) /
          dispatch.group_size,
      1);
  const double issue_us = static_cast<double>(per_unit * dispatch.group_size) *
                          work.instructions /
                          (speed.flops_per_us / 2 / speed.compute_units);
  const double latency_us =
      static_cast<double>(CeilDiv(per_unit, resident)) *
      (work.instructions * kInstructionUs + work.round_trips * kRoundTripUs);
  const double memory_us = work.bytes / speed.bytes_per_us;
  const double largest = std::max({issue_us, latency_us, memory_us});
  return speed.launch_us + largest +
         kExposed * (issue_us + latency_us + memory_us - largest);
}

double TensorBytes(const Problem& problem) {
  return static_cast<double>(
      (problem.input_elements() +
       problem.output_elements() * (problem.residual ? 2 : 1)) *
      SizeOf(problem.type));
}

}  // namespace convd
