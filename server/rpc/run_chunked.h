// The RunChunked RPC.
#ifndef CONVD_SERVER_RPC_RUN_CHUNKED_H_
#define CONVD_SERVER_RPC_RUN_CHUNKED_H_

#include "grpcpp/server_context.h"
#include "grpcpp/support/server_callback.h"
#include "server/rpc/tokens.h"
#include "server/run/handlers.h"

namespace convd {

using RunChunkedReactor =
    grpc::ServerBidiReactor<v1::RunChunkedRequest, v1::RunChunkedResponse>;

// Takes in the chunks of one request, runs it, and cuts up the reply. The
// result deletes itself.
RunChunkedReactor* StartRunChunked(grpc::CallbackServerContext* context,
                                   Handlers& handlers, Tokens& tokens);

}  // namespace convd

#endif  // CONVD_SERVER_RPC_RUN_CHUNKED_H_
