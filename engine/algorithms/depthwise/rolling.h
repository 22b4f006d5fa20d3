// The depthwise variants in which a work item goes down a strip of the image:
// see shaders/depthwise/rolling.kernel.
#ifndef CONVD_ENGINE_ALGORITHMS_DEPTHWISE_ROLLING_H_
#define CONVD_ENGINE_ALGORITHMS_DEPTHWISE_ROLLING_H_

#include <vector>

#include "engine/algorithms/parts/layer_kernel.h"

namespace convd {

// Appends them to `plans`, if the kernel suits the problem and the device.
void AddRollingPlans(const Problem& problem, const DeviceInfo& device,
                     std::vector<Plan>& plans);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_DEPTHWISE_ROLLING_H_
