// How a subcommand reaches a running server.
#ifndef CONVD_SERVER_CLI_REMOTE_H_
#define CONVD_SERVER_CLI_REMOTE_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "convd/client.h"
#include "server/base/options.h"

namespace convd {

// Calls `command` with a client of the server that the flags name. If no server
// answers, the error says what to do.
absl::Status WithClient(
    const Remote& remote,
    absl::FunctionRef<absl::Status(const client::Client&)> command);

}  // namespace convd

#endif  // CONVD_SERVER_CLI_REMOTE_H_
