// The Open Inference Protocol over gRPC.
#ifndef CONVD_SERVER_INFERENCE_SERVICE_H_
#define CONVD_SERVER_INFERENCE_SERVICE_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "server/inference/inference_handlers.h"
#include "server/rpc/tokens.h"

namespace convd {

// Both must outlive the result.
std::unique_ptr<grpc::Service> MakeInferenceService(InferenceHandlers& handlers,
                                                    Tokens& tokens);

}  // namespace convd

#endif  // CONVD_SERVER_INFERENCE_SERVICE_H_
