// The CreateModel RPC.
#ifndef CONVD_SERVER_RPC_CREATE_MODEL_H_
#define CONVD_SERVER_RPC_CREATE_MODEL_H_

#include "grpcpp/server_context.h"
#include "grpcpp/support/server_callback.h"
#include "server/rpc/tokens.h"
#include "server/run/handlers.h"

namespace convd {

using CreateModelReactor = grpc::ServerReadReactor<v1::CreateModelRequest>;

// Receives a model without holding a thread, and then imports, warms and stores
// it on a thread of its own. The result deletes itself.
CreateModelReactor* StartCreateModel(grpc::CallbackServerContext* context,
                                     v1::CreateModelResponse* response,
                                     Handlers& handlers, Tokens& tokens);

}  // namespace convd

#endif  // CONVD_SERVER_RPC_CREATE_MODEL_H_
