// Known problems for the plans of workloads that are not layers.
#ifndef CONVD_ENGINE_CHECK_KNOWN_OPERATORS_H_
#define CONVD_ENGINE_CHECK_KNOWN_OPERATORS_H_

#include "engine/algorithms/workload.h"
#include "engine/check/known_problem.h"

namespace convd {

// `plan` is one for the sample's workload. It is right if it gives what the
// sample's operator gives on the host.
KnownProblem KnownSample(const Sample& sample, const Plan& plan,
                         Random& random);

// Runs two plans of one workload on the same inputs. The second is right if it
// agrees with the first.
KnownProblem KnownAgreement(const Workload& workload, const Plan& trusted,
                            const Plan& other, Random& random);

}  // namespace convd

#endif  // CONVD_ENGINE_CHECK_KNOWN_OPERATORS_H_
