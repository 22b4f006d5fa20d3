// How a subcommand reaches a running server.
#ifndef CONVD_SERVER_CLI_REMOTE_H_
#define CONVD_SERVER_CLI_REMOTE_H_

#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "convd/client.h"
#include "convd/connection.h"
#include "server/base/options.h"

namespace convd {

// Calls `command` with a client of the server that the flags name. If no server
// answers, the error says what to do.
absl::Status WithClient(
    const Remote& remote,
    absl::FunctionRef<absl::Status(const client::Client&)> command);

// Likewise, for a command that needs calls which the client does not offer.
absl::Status WithConnection(
    const Remote& remote,
    absl::FunctionRef<absl::Status(client::Connection&)> command);

// `method` is as for Connection::Call.
template <typename Response>
absl::StatusOr<Response> Ask(client::Connection& connection,
                             std::string_view method,
                             const google::protobuf::MessageLite& request) {
  Response response;
  RETURN_IF_ERROR(
      connection.Call(method, request, response, connection.Deadline()));
  return response;
}

// One call of the Open Inference Protocol.
template <typename Response>
absl::StatusOr<Response> AskKServe(
    client::Connection& connection, std::string_view method,
    const google::protobuf::MessageLite& request) {
  return Ask<Response>(connection,
                       absl::StrCat("/inference.GRPCInferenceService/", method),
                       request);
}

}  // namespace convd

#endif  // CONVD_SERVER_CLI_REMOTE_H_
