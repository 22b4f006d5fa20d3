// Binds the handlers to gRPC.
#ifndef CONVD_SERVER_RPC_GRPC_SERVICE_H_
#define CONVD_SERVER_RPC_GRPC_SERVICE_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "server/local/local_service.h"
#include "server/rpc/tokens.h"
#include "server/run/handlers.h"

namespace convd {

// The arguments must outlive the result.
std::unique_ptr<grpc::Service> MakeGrpcService(Handlers& handlers,
                                               LocalService& local,
                                               Tokens& tokens);

}  // namespace convd

#endif  // CONVD_SERVER_RPC_GRPC_SERVICE_H_
