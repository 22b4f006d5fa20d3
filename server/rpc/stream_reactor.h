// What the reactors of the streaming RPCs have in common.
#ifndef CONVD_SERVER_RPC_STREAM_REACTOR_H_
#define CONVD_SERVER_RPC_STREAM_REACTOR_H_

#include <functional>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "grpcpp/server_context.h"
#include "server/rpc/call_token.h"
#include "server/run/handlers.h"

namespace convd {

// `Base` is one of gRPC's reactors. Timers and the token file can end a stream
// from other threads, at any moment. They hold weak pointers to the reactor,
// which owns itself until gRPC is done with it.
template <typename Base>
class StreamReactor : public Base {
 public:
  StreamReactor(grpc::CallbackServerContext& context, Handlers& handlers,
                Tokens& tokens)
      : context_(context), handlers_(handlers), token_(tokens, context) {}

  // Makes a `Derived`, starts its first read, and ties it to its token.
  template <typename Derived, typename... Arguments>
  static Base* Launch(std::string_view rpc,
                      grpc::CallbackServerContext& context, Handlers& handlers,
                      Tokens& tokens, Arguments&... arguments) {
    const std::shared_ptr<StreamReactor> reactor =
        std::make_shared<Derived>(context, handlers, tokens, arguments...);
    reactor->self_ = reactor;
    reactor->StartFirstRead();
    reactor->token_watch_ =
        reactor->token_.Watch(rpc, reactor->WeakCall(&StreamReactor::Abort));
    return reactor.get();
  }

 protected:
  // A callback that calls `method` if the reactor still exists.
  template <typename Derived>
  std::function<void(const absl::Status&)> WeakCall(
      void (Derived::*method)(const absl::Status&)) const {
    return [weak = std::weak_ptr(self_), method](const absl::Status& status) {
      if (const auto reactor = weak.lock()) {
        (static_cast<Derived&>(*reactor).*method)(status);
      }
    };
  }

  // These are valid until the stream has finished.
  grpc::CallbackServerContext& context() const { return context_; }
  Handlers& handlers() const { return handlers_; }
  const CallToken& token() const { return token_; }

 private:
  virtual void StartFirstRead() = 0;
  // Ends the stream with `status`. It may come after the stream has finished.
  virtual void Abort(const absl::Status& status) = 0;

  void OnDone() final { std::exchange(self_, nullptr).reset(); }

  grpc::CallbackServerContext& context_;
  Handlers& handlers_;
  const CallToken token_;
  std::shared_ptr<StreamReactor> self_;
  std::shared_ptr<void> token_watch_;
};

}  // namespace convd

#endif  // CONVD_SERVER_RPC_STREAM_REACTOR_H_
