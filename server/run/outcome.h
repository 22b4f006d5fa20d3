// How a request ended: for its caller, the metrics and the log.
#ifndef CONVD_SERVER_RUN_OUTCOME_H_
#define CONVD_SERVER_RUN_OUTCOME_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "convd/v1/service.pb.h"

namespace convd {

// A smaller reply takes no more memory than its open call does anyway.
inline constexpr int64_t kUncountedReplyBytes = 16 << 10;

// As much of the message as a client is sent.
std::string_view ShortMessage(const absl::Status& status);

// For a run that has no gRPC status of its own.
v1::RunOutcome ToOutcome(absl::StatusOr<v1::RunResponse> result);

// Counts a call that has ended, and logs it if it failed. `method` must be a
// literal, since it becomes a metric's label.
void RecordOutcome(std::string_view method, const absl::Status& status,
                   double seconds);

}  // namespace convd

#endif  // CONVD_SERVER_RUN_OUTCOME_H_
