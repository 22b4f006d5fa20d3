#include "server/rest/rest_handlers.h"

#include <chrono>
#include <future>
#include <memory>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "common/invalid.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "google/protobuf/struct.pb.h"
#include "server/base/address.h"
#include "server/base/seconds.h"
#include "server/rest/response_body.h"
#include "server/rest/routes.h"
#include "server/rest/upload.h"
#include "server/run/outcome.h"
#include "server/telemetry/metrics.h"

namespace convd {
namespace {

// How soon a run is cancelled once its caller has gone.
constexpr std::chrono::milliseconds kAbandonmentCheck(100);

int HttpStatusOf(const absl::Status& status) {
  using enum absl::StatusCode;
  switch (status.code()) {
    case kUnauthenticated:
      return 401;
    case kPermissionDenied:
      return 403;
    case kNotFound:
      return 404;
    case kDeadlineExceeded:
      return 408;
    case kResourceExhausted:
      return RetryHint(status) ? 429 : 413;
    case kInternal:
    case kUnknown:
      return 500;
    case kUnimplemented:
      return 501;
    case kCancelled:
    case kUnavailable:
      return 503;
    default:
      return 400;
  }
}

RestReply ErrorReply(const absl::Status& status) {
  RestReply reply{HttpStatusOf(status), ErrorJson(ShortMessage(status))};
  if (const auto hint = RetryHint(status)) {
    reply.headers["Retry-After"] =
        std::to_string(std::chrono::ceil<std::chrono::seconds>(*hint).count());
  }
  if (absl::IsUnauthenticated(status))
    reply.headers["WWW-Authenticate"] = "Bearer";
  return reply;
}

// The protocol answers a question of health with the status alone.
RestReply YesOrNo(bool yes) { return {yes ? 200 : 400}; }

template <typename Message>
absl::StatusOr<RestReply> JsonReply(const absl::StatusOr<Message>& message) {
  if (!message.ok()) return message.status();
  return RestReply{.body = ToJson(*message)};
}

absl::StatusOr<RestReply> Index(const RestRequest& request,
                                const InferenceHandlers& inference) {
  inference::RepositoryIndexRequest message;
  RETURN_IF_ERROR(ReadMessage(request, message));
  const auto append = [](std::string* out, const inference::ModelIndex& entry) {
    *out += ToJson(entry);
  };
  return RestReply{
      .body = "[" +
              absl::StrJoin(inference.Index(message).models(), ",", append) +
              "]"};
}

absl::StatusOr<RestReply> LoadOrUnload(const Route& route,
                                       const RestRequest& request,
                                       InferenceHandlers& inference) {
  google::protobuf::Struct body;
  RETURN_IF_ERROR(ReadMessage(request, body));
  inference::RepositoryModelRequest message;
  message.set_model_name(route.model);
  for (const auto& [key, value] :
       (*body.mutable_fields())["parameters"].struct_value().fields()) {
    message.mutable_parameters()->try_emplace(key);
  }
  RETURN_IF_ERROR(route.call == RestCall::kRepositoryModelLoad
                      ? inference.Load(message)
                      : inference.Unload(message));
  return RestReply();
}

absl::StatusOr<inference::ModelInferRequest> ReadInferRequest(
    const RestRequest& request, Handlers& handlers) {
  Admission::Ticket ticket;  // The run takes a place of its own.
  ASSIGN_OR_RETURN(InferBody body, ReadInferBody(request, handlers, ticket));
  ASSIGN_OR_RETURN(inference::ModelInferRequest message,
                   DecodeBody(std::move(body)));
  if (const auto text = request.Query("classification")) {
    int64_t count = 0;
    if (!absl::SimpleAtoi(*text, &count))
      return Invalid("classification is ", Quote(*text),
                     ", but must be a count of classes");
    (*message.mutable_parameters())["classification"].set_int64_param(count);
  }
  return message;
}

}  // namespace

RestReply RestHandlers::Answer(const RestRequest& request) {
  const auto start = std::chrono::steady_clock::now();
  const absl::StatusOr<Route> route =
      FindRoute(request.method(), request.path());
  absl::Status allowed = CheckOrigin(request);
  if (allowed.ok()) {
    allowed = tokens_.Check(
        absl::StrCat(kInferencePath, route.ok() ? route->rpc : ""),
        request.Header("Authorization").value_or(""));
  }
  if (!allowed.ok()) {
    metrics::CountCall("unauthorized", allowed.code(), 0);
    return ErrorReply(allowed);
  }
  if (!route.ok()) return ErrorReply(route.status());
  absl::StatusOr<RestReply> reply = Dispatch(*route, request);
  RecordOutcome(route->rpc, reply.status(), SecondsSince(start));
  return reply.ok() ? *std::move(reply) : ErrorReply(reply.status());
}

// This server has no pages, so whatever a page asks comes from another origin.
// A page can also have its own name resolve to loopback, and be its own origin.
absl::Status RestHandlers::CheckOrigin(const RestRequest& request) const {
  if (request.Header("Origin") ||
      request.Header("Sec-Fetch-Site").value_or("none") != "none") {
    return absl::PermissionDeniedError("requests from web pages are refused");
  }
  const std::optional<std::string> host = request.Header("Host");
  if (!is_open_loopback_ || !host) return absl::OkStatus();
  const auto with_port = ParseHostPort("Host", *host);
  if (IsLoopback(with_port.ok() ? with_port->host : *host))
    return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat("Host is ", Quote(*host),
                   ", but must be loopback unless the server has tokens, TLS "
                   "or --insecure"));
}

absl::StatusOr<RestReply> RestHandlers::Dispatch(const Route& route,
                                                 const RestRequest& request) {
  inference::ModelRequest model;
  model.set_name(route.model);
  model.set_version(route.version);
  switch (route.call) {
    case RestCall::kServerLive:
      return YesOrNo(true);
    case RestCall::kServerReady:
      return YesOrNo(inference_.core().ready());
    case RestCall::kServerMetadata:
      return RestReply{.body = ToJson(InferenceHandlers::ServerMetadata())};
    case RestCall::kModelReady:
      return YesOrNo(inference_.IsReady(model));
    case RestCall::kModelMetadata:
      return JsonReply(inference_.Metadata(model));
    case RestCall::kModelStatistics:
      return JsonReply(inference_.Statistics(model));
    case RestCall::kModelConfig: {
      ASSIGN_OR_RETURN(const auto response, inference_.Config(model));
      return RestReply{.body = ToJson(response.config())};
    }
    case RestCall::kRepositoryIndex:
      return Index(request, inference_);
    case RestCall::kRepositoryModelLoad:
    case RestCall::kRepositoryModelUnload:
      return LoadOrUnload(route, request, inference_);
    case RestCall::kModelInfer:
      break;
  }
  return Infer(model, request);
}

absl::StatusOr<RestReply> RestHandlers::Infer(
    const inference::ModelRequest& model, const RestRequest& request) {
  using Result = absl::StatusOr<inference::ModelInferResponse>;
  auto read = ReadInferRequest(request, inference_.core());
  if (!read.ok()) {
    inference_.CountFailure(model, read.status());
    return read.status();
  }
  inference::ModelInferRequest& message = *read;
  message.set_model_name(model.name());
  message.set_model_version(model.version());
  const auto cancelled = std::make_shared<Event>();
  const auto promise = std::make_shared<std::promise<Result>>();
  std::future<Result> result = promise->get_future();
  RETURN_IF_ERROR(inference_.Infer(message, {cancelled, [promise](Result ran) {
                                               promise->set_value(
                                                   std::move(ran));
                                             }}));
  while (result.wait_for(kAbandonmentCheck) == std::future_status::timeout) {
    if (request.IsAbandoned()) cancelled->Fire();
  }
  ASSIGN_OR_RETURN(const inference::ModelInferResponse response, result.get());
  ResponseBody body = EncodeBody(message, response);
  RestReply reply{.body = std::move(body.bytes)};
  if (body.json_bytes) {
    reply.content_type = "application/octet-stream";
    reply.headers["Inference-Header-Content-Length"] =
        std::to_string(*body.json_bytes);
  }
  if (std::ssize(reply.body) > kUncountedReplyBytes) {
    ASSIGN_OR_RETURN(reply.unread, inference_.core().admission().AdmitReply(
                                       request.peer(), std::ssize(reply.body)));
  }
  return reply;
}

}  // namespace convd
