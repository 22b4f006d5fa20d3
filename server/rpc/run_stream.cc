#include "server/rpc/run_stream.h"

#include <utility>

#include "common/status_macros.h"
#include "server/rpc/ordered_stream.h"

namespace convd {
namespace {

class Reactor final : public OrderedStream<v1::RunRequest, v1::RunResponse> {
 public:
  Reactor(grpc::CallbackServerContext& context, Handlers& handlers,
          Tokens& tokens)
      : OrderedStream(context, handlers, tokens, "RunStream") {}

 private:
  absl::Status Submit(const v1::RunRequest& request,
                      Call<v1::RunResponse> call) override {
    RETURN_IF_ERROR(token().Authorize(request));
    return handlers().runs().Run(request, std::move(call));
  }
};

}  // namespace

RunStreamReactor* StartRunStream(grpc::CallbackServerContext* context,
                                 Handlers& handlers, Tokens& tokens) {
  return Reactor::Launch<Reactor>("RunStream", *context, handlers, tokens);
}

}  // namespace convd
