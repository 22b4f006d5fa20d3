// The depthwise variants in which a work item has one channel: see
// shaders/depthwise/planar.kernel.
#ifndef CONVD_ENGINE_ALGORITHMS_DEPTHWISE_PLANAR_H_
#define CONVD_ENGINE_ALGORITHMS_DEPTHWISE_PLANAR_H_

#include <vector>

#include "engine/algorithms/parts/layer_kernel.h"

namespace convd {

// Whether the problem has no depth.
bool IsFlat(const Problem& p);

// Whether it is flat and in NHWC, each channel has one filter, and a work item
// can keep that in its registers.
bool FilterFitsRegisters(const Problem& p);

// Appends them to `plans`, if the kernel suits the problem and the device.
void AddPlanarPlans(const Problem& problem, const DeviceInfo& device,
                    std::vector<Plan>& plans);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_DEPTHWISE_PLANAR_H_
