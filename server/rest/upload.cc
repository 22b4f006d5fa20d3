#include "server/rest/upload.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "common/invalid.h"
#include "common/status_macros.h"
#include "google/protobuf/json/json.h"
#include "server/base/seconds.h"

namespace convd {
namespace {

constexpr int64_t kProgressBytes = 1 << 20;
constexpr int64_t kLargestMessage = 64 << 10;
// The two bytes of "0," become a double, and then an element of up to 8 bytes.
constexpr int64_t kJsonGrowth = 9;

absl::StatusOr<int64_t> CountIn(const RestRequest& request, const char* header,
                                int64_t if_absent) {
  const std::optional<std::string> text = request.Header(header);
  int64_t count = if_absent;
  if (text && (!absl::SimpleAtoi(*text, &count) || count < 0))
    return Invalid(header, " must be a count of bytes");
  return count;
}

absl::Status ReadPieces(
    const RestRequest& request,
    absl::FunctionRef<absl::Status(std::string_view)> take) {
  if (absl::StartsWithIgnoreCase(request.Header("Content-Type").value_or(""),
                                 "multipart/")) {
    return Invalid(
        "the body is a form: send the file itself, as `curl --data-binary "
        "@FILE` does");
  }
  absl::Status status;
  const bool is_whole = request.ReadBody([&](std::string_view piece) {
    status = take(piece);
    return status.ok();
  });
  if (is_whole || !status.ok()) return status;
  return Invalid(
      "the body was cut short, stalled for --chunk-timeout, or is not in its "
      "Content-Encoding of gzip or deflate");
}

}  // namespace

absl::StatusOr<InferBody> ReadInferBody(const RestRequest& request,
                                        Handlers& handlers,
                                        Admission::Ticket& ticket) {
  const Limits& limits = handlers.limits();
  const auto check_size = [&](int64_t bytes) {
    return CheckLimit("the byte count of the body", bytes,
                      "--max-message-bytes", limits.max_message_bytes);
  };
  ASSIGN_OR_RETURN(const int64_t declared,
                   CountIn(request, "Content-Length", 0));
  ASSIGN_OR_RETURN(
      const int64_t json_bytes,
      CountIn(request, "Inference-Header-Content-Length", INT64_MAX));
  RETURN_IF_ERROR(check_size(declared));
  ASSIGN_OR_RETURN(ticket, handlers.admission().Admit("HTTP", declared));

  InferBody body;
  body.json.reserve(std::min(declared, json_bytes));
  body.binary.reserve(std::max<int64_t>(declared - json_bytes, 0));
  int64_t received = 0;
  auto last_progress = std::chrono::steady_clock::now();
  RETURN_IF_ERROR(
      ReadPieces(request, [&](std::string_view piece) -> absl::Status {
        if (SecondsSince(last_progress) > limits.chunk_timeout_seconds) {
          return absl::DeadlineExceededError(
              "the body brought less than 1 MiB in --chunk-timeout");
        }
        const int64_t before =
            std::exchange(received, received + std::ssize(piece));
        if (before / kProgressBytes != received / kProgressBytes)
          last_progress = std::chrono::steady_clock::now();
        if (received > declared) {  // It is compressed, or comes in chunks.
          RETURN_IF_ERROR(check_size(received));
          RETURN_IF_ERROR(handlers.admission().Grow(ticket, received));
        }
        const auto in_json =
            std::clamp<int64_t>(json_bytes - before, 0, std::ssize(piece));
        body.json += piece.substr(0, in_json);
        body.binary += piece.substr(in_json);
        return absl::OkStatus();
      }));
  if (json_bytes != INT64_MAX && json_bytes > received) {
    return Invalid("Inference-Header-Content-Length is ", json_bytes,
                   ", but the body has ", received, " bytes");
  }
  RETURN_IF_ERROR(handlers.admission().Grow(
      ticket, kJsonGrowth * std::ssize(body.json) + std::ssize(body.binary)));
  return body;
}

absl::Status ReadMessage(const RestRequest& request,
                         google::protobuf::Message& message) {
  std::string text;
  RETURN_IF_ERROR(ReadPieces(request, [&](std::string_view piece) {
    text += piece;
    return CheckLimit("the byte count of the body", std::ssize(text),
                      "the limit for this call", kLargestMessage);
  }));
  if (text.empty()) return absl::OkStatus();
  return google::protobuf::json::JsonStringToMessage(
      text, &message, {.ignore_unknown_fields = true});
}

}  // namespace convd
