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
#include "server/rpc/run_stream.h"

namespace convd {
namespace {

// DeleteModel waits for the disk, so it keeps the blocking API and its threads.
using Api = v1::ConvService;
using ServiceBase = Api::WithCallbackMethod_Conv<Api::WithCallbackMethod_Run<
    Api::WithCallbackMethod_RunStream<Api::WithCallbackMethod_Explain<
        Api::WithCallbackMethod_ConvertFullyConnectedWeights<
            Api::WithCallbackMethod_GetModel<Api::WithCallbackMethod_ListModels<
                Api::WithCallbackMethod_ListDevices<
                    Api::WithCallbackMethod_RunChunked<
                        Api::WithCallbackMethod_CreateModel<
                            Api::Service>>>>>>>>>>;

class Service final : public ServiceBase {
 public:
  Service(Handlers& handlers, Tokens& tokens)
      : handlers_(handlers), tokens_(tokens) {}

 private:
  using Context = grpc::CallbackServerContext;
  using Reactor = grpc::ServerUnaryReactor;

  template <typename Owner, typename Handler, typename Request,
            typename Response>
  Reactor* Serve(Context* context, std::string_view method, Owner& owner,
                 Handler handler, const Request* request, Response* response) {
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
  Reactor* Run(Context* context, const v1::RunRequest* request,
               v1::RunResponse* response) override {
    return Serve(context, "Run", handlers_.runs(), &RunHandlers::Run, request,
                 response);
  }
  Reactor* Explain(Context* context, const v1::ExplainRequest* request,
                   v1::ExplainResponse* response) override {
    return Serve(context, "Explain", handlers_.runs(), &RunHandlers::Explain,
                 request, response);
  }
  Reactor* ConvertFullyConnectedWeights(
      Context* context, const v1::ConvertFullyConnectedWeightsRequest* request,
      v1::ConvertFullyConnectedWeightsResponse* response) override {
    return Serve(context, "ConvertFullyConnectedWeights", handlers_.runs(),
                 &RunHandlers::Convert, request, response);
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
  Tokens& tokens_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeGrpcService(Handlers& handlers,
                                               Tokens& tokens) {
  return std::make_unique<Service>(handlers, tokens);
}

}  // namespace convd
