// Plans that put a candidate to the test on random input made on the device.
#ifndef CONVD_ENGINE_TUNING_TRIAL_H_
#define CONVD_ENGINE_TUNING_TRIAL_H_

#include <span>

#include "engine/algorithms/workload.h"
#include "engine/plan/plan.h"

namespace convd {

// Fills the inputs. The last steps are the candidate's.
Plan TimingTrial(const Workload& workload, const Plan& candidate);

// Runs both on the same input, and compares. Its one output is for TrialPassed.
Plan CheckingTrial(const Problem& problem, const Plan& candidate,
                   const Plan& reference);

// Looks for a driver's or a kernel's faults, which are gross. The accuracy
// contract is the conformance suite's to prove.
bool TrialPassed(const Problem& problem, std::span<const float> output);

}  // namespace convd

#endif  // CONVD_ENGINE_TUNING_TRIAL_H_
