// The cost model of kernels that use ordinary arithmetic units.
#ifndef CONVD_ENGINE_ALGORITHMS_PARTS_COST_H_
#define CONVD_ENGINE_ALGORITHMS_PARTS_COST_H_

#include "common/problem.h"
#include "engine/device/device_info.h"
#include "engine/plan/dispatch.h"

namespace convd {

// Of one compute unit. It is exact on NVIDIA's GPUs with tensor cores, and most
// others are within a factor of two.
inline constexpr int kUnitRegisters = 65536;

struct Work {
  // For one work item.
  double instructions = 0;
  double round_trips = 1;  // Waits for memory that follow one another.
  int registers = 32;
  // For the whole dispatch.
  double bytes = 0;  // To and from device memory.
};

double EstimateUs(const Dispatch& dispatch, const Work& work,
                  const DeviceInfo& device);

// Inputs and output, once each.
double TensorBytes(const Problem& problem);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_PARTS_COST_H_
