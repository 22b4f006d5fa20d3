// Implicit GEMM on NVIDIA's tensor cores: variants of "gemm" for devices with
// inline PTX.
#ifndef CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_TENSOR_CORE_H_
#define CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_TENSOR_CORE_H_

#include "engine/algorithms/algorithm.h"

namespace convd {

Candidates TensorCoreCandidates(const Problem& problem,
                                const DeviceInfo& device);

// Leaves out the variants with scaled float16 parts. Those may use up the first
// accuracy bound by themselves, so no transform can follow them.
Candidates UnscaledTensorCoreCandidates(const Problem& problem,
                                        const DeviceInfo& device);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_TENSOR_CORE_H_
