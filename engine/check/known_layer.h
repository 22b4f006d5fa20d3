// Known problems for the plans of layers. They look for the faults of a driver,
// which are gross. The accuracy contract is the conformance suite's to prove.
#ifndef CONVD_ENGINE_CHECK_KNOWN_LAYER_H_
#define CONVD_ENGINE_CHECK_KNOWN_LAYER_H_

#include <cstdint>

#include "common/problem.h"
#include "engine/check/known_problem.h"

namespace convd {

// The same problem with harmless values for its activation and its scales. No
// kernel's source depends on those, and a verdict must not either: it is shared
// by every layer that uses the kernel.
Problem WithPlainParameters(Problem problem);

// The plan without its guarded steps, which recompute what a transform gets
// wrong.
Plan WithoutRepairs(Plan plan);

enum class KnownData : uint8_t {
  kOrdinary,
  // Samples with an infinity, an outlier or a NaN, so that repairs run too.
  kBadValues,
  kOutliers,  // The same for a device that loses NaN and infinity.
};

// `plan` is one for `problem`, which is from WithPlainParameters.
KnownProblem KnownLayer(const Problem& problem, const Plan& plan,
                        KnownData data, Random& random);

}  // namespace convd

#endif  // CONVD_ENGINE_CHECK_KNOWN_LAYER_H_
