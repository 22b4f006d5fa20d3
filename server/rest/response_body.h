// From the protocol's messages to the bodies of HTTP replies.
#ifndef CONVD_SERVER_REST_RESPONSE_BODY_H_
#define CONVD_SERVER_REST_RESPONSE_BODY_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "inference/inference.pb.h"

namespace convd {

struct ResponseBody {
  std::string bytes;
  // Set if binary tensors follow the JSON.
  std::optional<size_t> json_bytes;
};

// `response` is what Encode made for `request`, which says of each output
// whether it is to be binary. In JSON, a number that is not finite is NaN,
// Infinity or -Infinity, as Python reads them.
ResponseBody EncodeBody(const inference::ModelInferRequest& request,
                        const inference::ModelInferResponse& response);

// For the other messages.
std::string ToJson(const google::protobuf::Message& message);

std::string ErrorJson(std::string_view message);

}  // namespace convd

#endif  // CONVD_SERVER_REST_RESPONSE_BODY_H_
