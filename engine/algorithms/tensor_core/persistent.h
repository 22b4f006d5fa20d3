// Plans that end in shaders/tensor_core/persistent.kernel, for Hopper.
#ifndef CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_PERSISTENT_H_
#define CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_PERSISTENT_H_

#include <vector>

#include "engine/algorithms/tensor_core/operands.h"

namespace convd::tensor_core {

// Appends those that suit the device and the problem, which may be none. `base`
// is the plan that `operands` were added to.
void AddPersistentPlans(const Plan& base, const Problem& problem,
                        const Operands& operands, const DeviceInfo& device,
                        std::vector<Plan>& plans);

}  // namespace convd::tensor_core

#endif  // CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_PERSISTENT_H_
