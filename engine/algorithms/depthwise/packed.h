// The depthwise variants that multiply words of four bytes: see
// shaders/depthwise/packed.kernel.
#ifndef CONVD_ENGINE_ALGORITHMS_DEPTHWISE_PACKED_H_
#define CONVD_ENGINE_ALGORITHMS_DEPTHWISE_PACKED_H_

#include <vector>

#include "engine/algorithms/parts/layer_kernel.h"

namespace convd {

// Appends them to `plans`, if the kernel suits the problem and the device.
void AddPackedPlans(const Problem& problem, const DeviceInfo& device,
                    std::vector<Plan>& plans);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_DEPTHWISE_PACKED_H_
