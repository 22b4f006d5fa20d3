// The RunStream RPC.
#ifndef CONVD_SERVER_RPC_RUN_STREAM_H_
#define CONVD_SERVER_RPC_RUN_STREAM_H_

#include "grpcpp/server_context.h"
#include "grpcpp/support/server_callback.h"
#include "server/rpc/tokens.h"
#include "server/run/handlers.h"

namespace convd {

using RunStreamReactor =
    grpc::ServerBidiReactor<v1::RunRequest, v1::RunResponse>;

// Several requests run at a time, and one reply is written at a time, in order.
// The result deletes itself.
RunStreamReactor* StartRunStream(grpc::CallbackServerContext* context,
                                 Handlers& handlers, Tokens& tokens);

}  // namespace convd

#endif  // CONVD_SERVER_RPC_RUN_STREAM_H_
