// Binds the handlers to gRPC.
#ifndef CONVD_SERVER_RPC_GRPC_SERVICE_H_
#define CONVD_SERVER_RPC_GRPC_SERVICE_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "server/rpc/tokens.h"
#include "server/run/handlers.h"

namespace convd {

// `handlers` must outlive the result.
std::unique_ptr<grpc::Service> MakeGrpcService(Handlers& handlers,
                                               Tokens& tokens);

}  // namespace convd

#endif  // CONVD_SERVER_RPC_GRPC_SERVICE_H_
