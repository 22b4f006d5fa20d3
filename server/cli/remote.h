// How a subcommand reaches a running server.
#ifndef CONVD_SERVER_CLI_REMOTE_H_
#define CONVD_SERVER_CLI_REMOTE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "grpcpp/channel.h"
#include "server/base/options.h"

namespace convd {

// Every call on the channel carries the token, and may have a reply of any
// size.
absl::StatusOr<std::shared_ptr<grpc::Channel>> Connect(const Remote& remote);

}  // namespace convd

#endif  // CONVD_SERVER_CLI_REMOTE_H_
