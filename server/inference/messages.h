// Converts between the Open Inference Protocol's messages and convd's.
#ifndef CONVD_SERVER_INFERENCE_MESSAGES_H_
#define CONVD_SERVER_INFERENCE_MESSAGES_H_

#include <string>

#include "absl/status/statusor.h"
#include "convd/v1/service.pb.h"
#include "graph/model.h"
#include "inference/inference.pb.h"

namespace convd {

// Each model has this one.
inline constexpr const char* kModelVersion = "1";

// NOT_FOUND for a version that is given and is not kModelVersion.
absl::StatusOr<v1::ModelRef> RefTo(const std::string& name,
                                   const std::string& version);

// What the result says of shapes and lengths is still to be checked.
absl::StatusOr<v1::RunRequest> Decode(
    const inference::ModelInferRequest& request);

// Has the outputs that `request` asks for, with raw contents.
absl::StatusOr<inference::ModelInferResponse> Encode(
    const inference::ModelInferRequest& request, const v1::RunResponse& run);

// `names` is the message that `graph` was made from.
inference::ModelMetadataResponse MetadataOf(const std::string& name,
                                            const Graph& graph,
                                            const v1::Graph& names);
inference::ModelConfigResponse ConfigOf(const std::string& name,
                                        const Graph& graph,
                                        const v1::Graph& names);

}  // namespace convd

#endif  // CONVD_SERVER_INFERENCE_MESSAGES_H_
