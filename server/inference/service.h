// Serves the named models over the Open Inference Protocol.
#ifndef CONVD_SERVER_INFERENCE_SERVICE_H_
#define CONVD_SERVER_INFERENCE_SERVICE_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "server/models/model_store.h"
#include "server/run/handlers.h"

namespace convd {

// Both must outlive the result.
std::unique_ptr<grpc::Service> MakeInferenceService(Handlers& handlers,
                                                    ModelStore& store);

}  // namespace convd

#endif  // CONVD_SERVER_INFERENCE_SERVICE_H_
