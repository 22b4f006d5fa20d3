// From the body of an HTTP request for inference to the protocol's message.
#ifndef CONVD_SERVER_REST_REQUEST_BODY_H_
#define CONVD_SERVER_REST_REQUEST_BODY_H_

#include <string>

#include "absl/status/statusor.h"
#include "inference/inference.pb.h"

namespace convd {

struct InferBody {
  std::string json;
  // With the binary extension, what follows the JSON: the tensors, in order.
  std::string binary;
};

// A body that is one JPEG or PNG file stands for the model's only input. The
// result has raw contents, and neither a name nor a version.
absl::StatusOr<inference::ModelInferRequest> DecodeBody(InferBody body);

}  // namespace convd

#endif  // CONVD_SERVER_REST_REQUEST_BODY_H_
