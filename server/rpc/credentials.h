// TLS and tokens, as gRPC's server credentials.
#ifndef CONVD_SERVER_RPC_CREDENTIALS_H_
#define CONVD_SERVER_RPC_CREDENTIALS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "grpcpp/security/server_credentials.h"
#include "server/base/options.h"
#include "server/rpc/tokens.h"

namespace convd {

// Tokens are checked before a call's first message is read, for every service.
// Files that change are read again.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeCredentials(
    const Security& security, std::shared_ptr<const Tokens> tokens);

}  // namespace convd

#endif  // CONVD_SERVER_RPC_CREDENTIALS_H_
