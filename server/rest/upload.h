// Reads the body of an HTTP request, within the server's limits.
#ifndef CONVD_SERVER_REST_UPLOAD_H_
#define CONVD_SERVER_REST_UPLOAD_H_

#include "absl/status/statusor.h"
#include "server/rest/request_body.h"
#include "server/rest/rest_handlers.h"

namespace convd {

// `ticket` gets a place in the queue that counts the body, and what DecodeBody
// makes of it. An upload that brings less than 1 MiB in --chunk-timeout fails.
absl::StatusOr<InferBody> ReadInferBody(const RestRequest& request,
                                        Handlers& handlers,
                                        Admission::Ticket& ticket);

// For the other calls, whose bodies are small. An empty one leaves `message` as
// it is.
absl::Status ReadMessage(const RestRequest& request,
                         google::protobuf::Message& message);

}  // namespace convd

#endif  // CONVD_SERVER_REST_UPLOAD_H_
