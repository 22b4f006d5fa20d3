// A profile as a timeline in Chrome's trace format, which Perfetto opens.
#ifndef CONVD_SERVER_CLI_TRACE_H_
#define CONVD_SERVER_CLI_TRACE_H_

#include <string>

#include "absl/status/statusor.h"
#include "convd/v1/service.pb.h"

namespace convd {

int LaunchesOf(const v1::ExplainResponse& plan);

// Has a slice for each region of `plan`, with its kernels inside. They were
// timed one by one, and are laid end to end.
absl::StatusOr<std::string> TraceOf(const v1::ExplainResponse& plan,
                                    const v1::Profile& profile);

}  // namespace convd

#endif  // CONVD_SERVER_CLI_TRACE_H_
