// What every gRPC service of the server does around a handler.
#ifndef CONVD_SERVER_RPC_GRPC_CALL_H_
#define CONVD_SERVER_RPC_GRPC_CALL_H_

#include <chrono>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/server_callback.h"
#include "server/run/handlers.h"

namespace convd {

// Times a call, for the metrics and the log. `method` must be a literal, since
// it becomes a metric's label.
class CallRecord {
 public:
  CallRecord(grpc::ServerContextBase* context, std::string_view method)
      : context_(context), method_(method) {}

  // Counts and logs the outcome, and passes on any hint to retry.
  grpc::Status End(const absl::Status& status) const;

 private:
  grpc::ServerContextBase* const context_;
  const std::string_view method_;
  const std::chrono::steady_clock::time_point start_ =
      std::chrono::steady_clock::now();
};

// Counts a reply as unread while `ticket` is held, or refuses to send it.
absl::Status AdmitReply(Handlers& handlers,
                        const grpc::ServerContextBase& context,
                        const google::protobuf::MessageLite& reply,
                        Admission::Ticket& ticket);

// Turns gRPC's cancellation into an Event. Deletes itself when the call is
// done.
class UnaryReactor final : public grpc::ServerUnaryReactor {
 public:
  const std::shared_ptr<Event>& cancelled() const { return cancelled_; }
  Admission::Ticket& unread() { return unread_; }

 private:
  void OnCancel() override { cancelled_->Fire(); }
  void OnDone() override { delete this; }

  const std::shared_ptr<Event> cancelled_ = std::make_shared<Event>();
  Admission::Ticket unread_;
};

// `handler` takes a Call<Response> and returns a status, as those of Handlers
// do.
template <typename Response, typename Handler>
grpc::ServerUnaryReactor* Unary(Handlers& handlers,
                                grpc::CallbackServerContext* context,
                                std::string_view method, Response* response,
                                const Handler& handler) {
  auto* reactor = new UnaryReactor;
  const auto done = [&handlers, context, reactor, response,
                     record = CallRecord(context, method)](
                        absl::StatusOr<Response> result) {
    const absl::Status status =
        result.ok() ? AdmitReply(handlers, *context, *result, reactor->unread())
                    : result.status();
    if (status.ok()) *response = *std::move(result);
    reactor->Finish(record.End(status));
  };
  const absl::Status status =
      handler(Call<Response>{reactor->cancelled(), done});
  if (!status.ok()) done(status);
  return reactor;
}

}  // namespace convd

#endif  // CONVD_SERVER_RPC_GRPC_CALL_H_
