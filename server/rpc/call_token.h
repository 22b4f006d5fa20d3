// The checks of a call's token that come after the call has started.
// credentials.cc makes the first one, from the method alone.
#ifndef CONVD_SERVER_RPC_CALL_TOKEN_H_
#define CONVD_SERVER_RPC_CALL_TOKEN_H_

#include <memory>
#include <string_view>

#include "absl/status/status.h"
#include "convd/v1/service.pb.h"
#include "grpcpp/server_builder.h"
#include "grpcpp/server_context.h"
#include "server/rpc/tokens.h"

namespace convd {

// A view of one call's token. It must not be used after the call has finished.
class CallToken {
 public:
  CallToken(Tokens& tokens, const grpc::ServerContextBase& context)
      : tokens_(tokens), context_(context) {}

  // A "run" token may neither tune, nor have a graph of its own planned.
  absl::Status Authorize(const v1::RunRequest& request) const;
  absl::Status Authorize(const v1::RunManyRequest& request) const;
  absl::Status Authorize(const v1::ExplainRequest& request) const;

  // As Tokens::Watch. `rpc` is the name of a method of ConvService, or a
  // whole path.
  std::shared_ptr<void> Watch(std::string_view rpc,
                              Tokens::OnRevoked on_revoked) const;

 private:
  Tokens& tokens_;
  const grpc::ServerContextBase& context_;
};

// gRPC runs the reflection streams itself. This has it cancel one at its first
// request after its token was revoked.
void CheckTokensOfReflection(const Tokens& tokens,
                             grpc::ServerBuilder& builder);

}  // namespace convd

#endif  // CONVD_SERVER_RPC_CALL_TOKEN_H_
