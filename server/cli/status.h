// `convd status`.
#ifndef CONVD_SERVER_CLI_STATUS_H_
#define CONVD_SERVER_CLI_STATUS_H_

#include "absl/status/status.h"
#include "server/base/options.h"

namespace convd {

// The server's devices, and for each version of each model its state, calls,
// batching, tuning and memory.
absl::Status PrintStatus(const Remote& remote);

}  // namespace convd

#endif  // CONVD_SERVER_CLI_STATUS_H_
