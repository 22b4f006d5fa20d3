// Answers the protocol's HTTP requests, apart from the HTTP library.
#ifndef CONVD_SERVER_REST_REST_HANDLERS_H_
#define CONVD_SERVER_REST_REST_HANDLERS_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/inference/inference_handlers.h"
#include "server/rpc/tokens.h"

namespace convd {

struct Route;

// A request whose head has arrived.
class RestRequest {
 public:
  virtual ~RestRequest() = default;

  virtual std::string_view method() const = 0;
  virtual std::string_view path() const = 0;
  virtual std::optional<std::string> Header(const char* name) const = 0;
  virtual std::optional<std::string> Query(const char* name) const = 0;
  virtual std::string peer() const = 0;  // Equal for one connection.
  virtual bool IsAbandoned() const = 0;
  // Gives `take` each piece of the body, until that returns false. False unless
  // all of the body was taken.
  virtual bool ReadBody(
      const std::function<bool(std::string_view)>& take) const = 0;
};

struct RestReply {
  int status = 200;
  std::string body;
  const char* content_type = "application/json";
  std::map<std::string, std::string> headers;
  Admission::Ticket unread;  // To be held until the body has been sent.
};

// A request's origin and its token are checked before its body is read, and a
// body has a place in the queue before it takes memory. Thread-safe.
class RestHandlers {
 public:
  // With `is_open_loopback`, it is only loopback that keeps strangers out.
  RestHandlers(InferenceHandlers& inference, const Tokens& tokens,
               bool is_open_loopback)
      : inference_(inference),
        tokens_(tokens),
        is_open_loopback_(is_open_loopback) {}

  // It waits for the result.
  RestReply Answer(const RestRequest& request);

 private:
  absl::Status CheckOrigin(const RestRequest& request) const;
  absl::StatusOr<RestReply> Dispatch(const Route& route,
                                     const RestRequest& request);
  absl::StatusOr<RestReply> Infer(const inference::ModelRequest& model,
                                  const RestRequest& request);

  InferenceHandlers& inference_;
  const Tokens& tokens_;
  const bool is_open_loopback_;
};

}  // namespace convd

#endif  // CONVD_SERVER_REST_REST_HANDLERS_H_
