#include "server/rpc/grpc_service.h"

#include <functional>
#include <string_view>
#include <utility>

#include "common/status_macros.h"
#include "convd/v1/service.grpc.pb.h"
#include "server/rpc/call_token.h"
#include "server/rpc/create_model.h"
#include "server/rpc/grpc_call.h"
#include "server/rpc/run_chunked.h"
#include "server/rpc/run_many.h"
#include "server/rpc/run_stream.h"

namespace convd {
namespace {

// DeleteModel waits for the disk, so it keeps the blocking API and its threads.
using Api = v1::ConvService;
template <template <typename> class First, template <typename> class... Rest>
struct WithCallbacks {
  using Service = First<typename WithCallbacks<Rest...>::Service>;
};
template <template <typename> class Last>
struct WithCallbacks<Last> {
  using Service = Last<Api::Service>;
};
using ServiceBase = WithCallbacks<
    Api::WithCallbackMethod_Conv, Api::WithCallbackMethod_Run,
    Api::WithCallbackMethod_RunStream, Api::WithCallbackMethod_RunChunked,
    Api::WithCallbackMethod_RunMany, Api::WithCallbackMethod_ShareMemory,
    Api::WithCallbackMethod_Convolve, Api::WithCallbackMethod_Explain,
    Api::WithCallbackMethod_ConvertFullyConnectedWeights,
    Api::WithCallbackMethod_CreateModel, Api::WithCallbackMethod_GetModel,
    Api::WithCallbackMethod_ListModels,
    Api::WithCallbackMethod_ListDevices>::Service;

class Service final : public ServiceBase {
 public:
  Service(Handlers& handlers, LocalService& local, Tokens& tokens)
      : handlers_(handlers), local_(local), tokens_(tokens) {}

 private:
  using Context = grpc::CallbackServerContext;
  using Reactor = grpc::ServerUnaryReactor;

  template <typename Owner, typename Handler, typename Request,
            typename Response>
  Reactor* Serve(Context* context, std::string_view method, Owner& owner,
                 const Handler& handler, const Request* request,
                 Response* response) {
    Reactor* reactor =
        Unary(handlers_, context, method, response,
              [&](Call<Response>&& call) -> absl::Status {
                const CallToken token(tokens_, *context);
                if constexpr (requires { token.Authorize(*request); }) {
                  RETURN_IF_ERROR(token.Authorize(*request));
                }
                return std::invoke(handler, owner, *request, std::move(call));
              });
    // gRPC would hold the tensors, which are copied by now, until the call
    // ends.
    const_cast<Request*>(request)->Clear();
    return reactor;
  }

  Reactor* Conv(Context* context, const v1::ConvRequest* request,
                v1::ConvResponse* response) override {
    return Serve(context, "Conv", handlers_.runs(), &RunHandlers::Conv, request,
                 response);
  }
  Reactor* Convolve(Context* context, const v1::ConvolveRequest* request,
                    v1::ConvolveResponse* response) override {
    return Serve(context, "Convolve", handlers_.images(),
                 &ConvolveHandler::Convolve, request, response);
  }
  Reactor* Run(Context* context, const v1::RunRequest* request,
               v1::RunResponse* response) override {
    return Serve(context, "Run", handlers_.runs(), &RunHandlers::Run, request,
                 response);
  }
  Reactor* RunMany(Context* context, const v1::RunManyRequest* request,
                   v1::RunManyResponse* response) override {
    const auto start = [peer = context->peer()](
                           Handlers& handlers, const v1::RunManyRequest& runs,
                           Call<v1::RunManyResponse> call) {
      return StartRunMany(handlers, peer, runs, std::move(call));
    };
    return Serve(context, "RunMany", handlers_, start, request, response);
  }
  Reactor* ShareMemory(Context* context, const v1::ShareMemoryRequest* request,
                       v1::ShareMemoryResponse* response) override {
    const CallToken token(tokens_, *context);
    const auto watch = [&](Tokens::OnRevoked on_revoked) {
      return token.Watch("ShareMemory", std::move(on_revoked));
    };
    return Unary(
        handlers_, context, "ShareMemory", response,
        [&](const Call<v1::ShareMemoryResponse>& call) {
          // To decline is no failure: the client goes on by gRPC.
          v1::ShareMemoryResponse answer;
          answer.set_declined_reason(local_.Connect(*request, watch).message());
          call.done(std::move(answer));
          return absl::OkStatus();
        });
  }
  Reactor* Explain(Context* context, const v1::ExplainRequest* request,
                   v1::ExplainResponse* response) override {
    return Serve(context, "Explain", handlers_.engine_calls(),
                 &EngineHandlers::Explain, request, response);
  }
  Reactor* ConvertFullyConnectedWeights(
      Context* context, const v1::ConvertFullyConnectedWeightsRequest* request,
      v1::ConvertFullyConnectedWeightsResponse* response) override {
    return Serve(context, "ConvertFullyConnectedWeights",
                 handlers_.engine_calls(), &EngineHandlers::Convert, request,
                 response);
  }
  Reactor* GetModel(Context* context, const v1::GetModelRequest* request,
                    v1::GetModelResponse* response) override {
    return Serve(context, "GetModel", handlers_.models(),
                 &ModelHandlers::GetModel, request, response);
  }
  Reactor* ListModels(Context* context, const v1::ListModelsRequest* request,
                      v1::ListModelsResponse* response) override {
    return Serve(context, "ListModels", handlers_.models(),
                 &ModelHandlers::ListModels, request, response);
  }
  Reactor* ListDevices(Context* context, const v1::ListDevicesRequest* request,
                       v1::ListDevicesResponse* response) override {
    return Serve(context, "ListDevices", handlers_, &Handlers::ListDevices,
                 request, response);
  }

  RunStreamReactor* RunStream(Context* context) override {
    return StartRunStream(context, handlers_, tokens_);
  }
  RunChunkedReactor* RunChunked(Context* context) override {
    return StartRunChunked(context, handlers_, tokens_);
  }
  CreateModelReactor* CreateModel(Context* context,
                                  v1::CreateModelResponse* response) override {
    return StartCreateModel(context, response, handlers_, tokens_);
  }

  grpc::Status DeleteModel(grpc::ServerContext* context,
                           const v1::DeleteModelRequest* request,
                           v1::DeleteModelResponse* /*response*/) override {
    const CallRecord record(context, "DeleteModel");
    return record.End(handlers_.models().DeleteModel(*request));
  }

  Handlers& handlers_;
  LocalService& local_;
  Tokens& tokens_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeGrpcService(Handlers& handlers,
                                               LocalService& local,
                                               Tokens& tokens) {
  return std::make_unique<Service>(handlers, local, tokens);
}

}  // namespace convd
