#include "server/inference/service.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "inference/inference.grpc.pb.h"
#include "server/inference/messages.h"
#include "server/rpc/grpc_call.h"
#include "server/rpc/ordered_stream.h"
#include "server/run/outcome.h"
#include "utf8_validity.h"

namespace convd {
namespace {

using inference::ModelInferRequest;
using inference::ModelInferResponse;
using inference::ModelStreamInferResponse;

// A failure is a reply like any other, and the stream goes on.
class InferStream final
    : public OrderedStream<ModelInferRequest, ModelStreamInferResponse> {
 public:
  InferStream(grpc::CallbackServerContext& context, Handlers& handlers,
              Tokens& tokens, InferenceHandlers& inference)
      : OrderedStream(context, handlers, tokens, "ModelStreamInfer"),
        inference_(inference) {}

 private:
  static ModelStreamInferResponse Reply(
      const std::string& id, absl::StatusOr<ModelInferResponse> result) {
    ModelStreamInferResponse reply;
    ModelInferResponse& response = *reply.mutable_infer_response();
    if (result.ok()) {
      response = *std::move(result);
    } else {
      const std::string_view message = ShortMessage(result.status());
      reply.set_error_message(
          message.substr(0, utf8_range::SpanStructurallyValid(message)));
      response.set_id(id);
    }
    (*response.mutable_parameters())["triton_final_response"].set_bool_param(
        true);
    return reply;
  }

  absl::Status Submit(const ModelInferRequest& request,
                      Call<ModelStreamInferResponse> call) override {
    const auto done = [id = request.id(), reply = std::move(call.done)](
                          absl::StatusOr<ModelInferResponse> result) {
      reply(Reply(id, std::move(result)));
    };
    ModelInferRequest copy = request;  // The stream may submit it again.
    return inference_.Infer(copy, {std::move(call.cancelled), done});
  }

  absl::StatusOr<ModelStreamInferResponse> Refusal(
      const ModelInferRequest& request,
      const absl::Status& status) const override {
    return Reply(request.id(), status);
  }

  InferenceHandlers& inference_;
};

// The other calls keep the blocking API. Loads wait, and must not hold up
// these.
using Api = inference::GRPCInferenceService;
using ServiceBase = Api::WithCallbackMethod_ServerLive<
    Api::WithCallbackMethod_ServerReady<Api::WithCallbackMethod_ModelInfer<
        Api::WithCallbackMethod_ModelStreamInfer<Api::Service>>>>;

class Service final : public ServiceBase {
 public:
  Service(InferenceHandlers& handlers, Tokens& tokens)
      : handlers_(handlers), tokens_(tokens) {}

 private:
  using CallbackContext = grpc::CallbackServerContext;
  using Context = grpc::ServerContext;
  using Empty = inference::Empty;
  using Reactor = grpc::ServerUnaryReactor;
  using Request = inference::ModelRequest;

  static Reactor* Finish(CallbackContext* context, std::string_view method) {
    Reactor* reactor = context->DefaultReactor();
    reactor->Finish(CallRecord(context, method).End(absl::OkStatus()));
    return reactor;
  }

  // `handler` gives a Response, or a StatusOr of one.
  template <typename Response>
  static grpc::Status Reply(Context* context, std::string_view method,
                            Response* response, const auto& handler) {
    const CallRecord record(context, method);
    absl::StatusOr<Response> result = handler();
    if (!result.ok()) return record.End(result.status());
    *response = *std::move(result);
    return record.End(absl::OkStatus());
  }

  Reactor* ServerLive(CallbackContext* context,
                      const inference::ServerLiveRequest* /*request*/,
                      inference::ServerLiveResponse* response) override {
    response->set_live(true);
    return Finish(context, "ServerLive");
  }

  Reactor* ServerReady(CallbackContext* context,
                       const inference::ServerReadyRequest* /*request*/,
                       inference::ServerReadyResponse* response) override {
    response->set_ready(handlers_.core().ready());
    return Finish(context, "ServerReady");
  }

  Reactor* ModelInfer(CallbackContext* context,
                      const ModelInferRequest* request,
                      ModelInferResponse* response) override {
    return Unary(handlers_.core(), context, "ModelInfer", response,
                 [&](Call<ModelInferResponse> call) {
                   // gRPC would hold the tensors until the call ends.
                   ModelInferRequest taken =
                       std::move(*const_cast<ModelInferRequest*>(request));
                   return handlers_.Infer(taken, std::move(call));
                 });
  }

  grpc::ServerBidiReactor<ModelInferRequest, ModelStreamInferResponse>*
  ModelStreamInfer(CallbackContext* context) override {
    return InferStream::Launch<InferStream>(
        absl::StrCat(kInferencePath, "ModelStreamInfer"), *context,
        handlers_.core(), tokens_, handlers_);
  }

  grpc::Status ServerMetadata(
      Context* context, const inference::ServerMetadataRequest* /*request*/,
      inference::ServerMetadataResponse* response) override {
    return Reply(context, "ServerMetadata", response,
                 InferenceHandlers::ServerMetadata);
  }
  grpc::Status ModelReady(Context* context, const Request* request,
                          inference::ModelReadyResponse* response) override {
    response->set_ready(handlers_.IsReady(*request));
    return CallRecord(context, "ModelReady").End(absl::OkStatus());
  }
  grpc::Status ModelMetadata(
      Context* context, const Request* request,
      inference::ModelMetadataResponse* response) override {
    return Reply(context, "ModelMetadata", response,
                 [&] { return handlers_.Metadata(*request); });
  }
  grpc::Status ModelConfig(Context* context, const Request* request,
                           inference::ModelConfigResponse* response) override {
    return Reply(context, "ModelConfig", response,
                 [&] { return handlers_.Config(*request); });
  }
  grpc::Status ModelStatistics(
      Context* context, const Request* request,
      inference::ModelStatisticsResponse* response) override {
    return Reply(context, "ModelStatistics", response,
                 [&] { return handlers_.Statistics(*request); });
  }
  grpc::Status RepositoryIndex(
      Context* context, const inference::RepositoryIndexRequest* request,
      inference::RepositoryIndexResponse* response) override {
    return Reply(context, "RepositoryIndex", response,
                 [&] { return handlers_.Index(*request); });
  }
  grpc::Status RepositoryModelLoad(
      Context* context, const inference::RepositoryModelRequest* request,
      Empty* /*response*/) override {
    const CallRecord record(context, "RepositoryModelLoad");
    return record.End(handlers_.Load(*request));
  }
  grpc::Status RepositoryModelUnload(
      Context* context, const inference::RepositoryModelRequest* request,
      Empty* /*response*/) override {
    const CallRecord record(context, "RepositoryModelUnload");
    return record.End(handlers_.Unload(*request));
  }

  grpc::Status SystemSharedMemoryStatus(Context* context,
                                        const Empty* /*request*/,
                                        Empty* /*response*/) override {
    return CallRecord(context, "SystemSharedMemoryStatus")
        .End(NoSharedMemoryExtension());
  }
  grpc::Status SystemSharedMemoryRegister(Context* context,
                                          const Empty* /*request*/,
                                          Empty* /*response*/) override {
    return CallRecord(context, "SystemSharedMemoryRegister")
        .End(NoSharedMemoryExtension());
  }
  grpc::Status SystemSharedMemoryUnregister(Context* context,
                                            const Empty* /*request*/,
                                            Empty* /*response*/) override {
    return CallRecord(context, "SystemSharedMemoryUnregister")
        .End(NoSharedMemoryExtension());
  }
  grpc::Status CudaSharedMemoryStatus(Context* context,
                                      const Empty* /*request*/,
                                      Empty* /*response*/) override {
    return CallRecord(context, "CudaSharedMemoryStatus")
        .End(NoSharedMemoryExtension());
  }
  grpc::Status CudaSharedMemoryRegister(Context* context,
                                        const Empty* /*request*/,
                                        Empty* /*response*/) override {
    return CallRecord(context, "CudaSharedMemoryRegister")
        .End(NoSharedMemoryExtension());
  }
  grpc::Status CudaSharedMemoryUnregister(Context* context,
                                          const Empty* /*request*/,
                                          Empty* /*response*/) override {
    return CallRecord(context, "CudaSharedMemoryUnregister")
        .End(NoSharedMemoryExtension());
  }
  grpc::Status TraceSetting(Context* context, const Empty* /*request*/,
                            Empty* /*response*/) override {
    return CallRecord(context, "TraceSetting").End(NoTraceExtension());
  }
  grpc::Status LogSettings(Context* context, const Empty* /*request*/,
                           Empty* /*response*/) override {
    return CallRecord(context, "LogSettings").End(NoLoggingExtension());
  }

  InferenceHandlers& handlers_;
  Tokens& tokens_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeInferenceService(InferenceHandlers& handlers,
                                                    Tokens& tokens) {
  return std::make_unique<Service>(handlers, tokens);
}

}  // namespace convd
