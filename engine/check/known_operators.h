// Known problems for the kernels that are not those of a layer.
#ifndef CONVD_ENGINE_CHECK_KNOWN_OPERATORS_H_
#define CONVD_ENGINE_CHECK_KNOWN_OPERATORS_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/check/known_problem.h"
#include "engine/device/device_info.h"

namespace convd {

// The Dispatch::name of each kernel that KnownOperator takes.
std::vector<std::string_view> OperatorKernelNames();

// A small problem for the generic kernel of that name.
absl::StatusOr<KnownProblem> KnownOperator(std::string_view name,
                                           const DeviceInfo& device,
                                           Random& random);

// Runs `generic`, a step of `program`, and then its specialized form on the
// same inputs. The second is right if it agrees with the first.
KnownProblem KnownSpecialization(const Program& program,
                                 const Dispatch& generic, Random& random);

}  // namespace convd

#endif  // CONVD_ENGINE_CHECK_KNOWN_OPERATORS_H_
