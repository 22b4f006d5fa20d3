// The FFT in float64. Its passes are those of the layers' FFT, from the same
// files. It has a simpler source, sink and judge, since its planes are dense.
#ifndef CONVD_ENGINE_ALGORITHMS_FILTER_TRANSFORM_H_
#define CONVD_ENGINE_ALGORITHMS_FILTER_TRANSFORM_H_

#include <vector>

#include "engine/algorithms/filter/correlate.h"

namespace convd {

// A plan for each tile that suits the problem. Each ends in `sums`, the direct
// kernel, which sums only the outputs that the transform leaves in doubt.
std::vector<Plan> TransformPlans(const CorrelateProblem& problem,
                                 const Dispatch& sums,
                                 const DeviceInfo& device);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_FILTER_TRANSFORM_H_
