// Small float16 layers on Hopper, with their weights in registers. See
// shaders/tensor_core/small.kernel.
#ifndef CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_SMALL_H_
#define CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_SMALL_H_

#include <vector>

#include "engine/algorithms/tensor_core/operands.h"

namespace convd::tensor_core {

// Appends a plan for each tile that suits the problem. `base` has the steps
// that `operands` need, whose form is Form::kSmall.
void AddSmallPlans(const Plan& base, const Problem& problem,
                   const Operands& operands, const DeviceInfo& device,
                   std::vector<Plan>& plans);

}  // namespace convd::tensor_core

#endif  // CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_SMALL_H_
