#include "server/rpc/create_model.h"

#include <system_error>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/memory/heap.h"
#include "server/rpc/grpc_call.h"
#include "server/rpc/upload_reactor.h"

namespace convd {
namespace {

class Reactor final
    : public UploadReactor<CreateModelReactor, v1::CreateModelRequest,
                           ModelUpload> {
 public:
  Reactor(grpc::CallbackServerContext& context, Handlers& handlers,
          Tokens& tokens, v1::CreateModelResponse& response)
      : UploadReactor(context, handlers, tokens), response_(response) {}

 private:
  absl::StatusOr<ModelUpload> Begin(v1::CreateModelRequest first) override {
    return handlers().models().BeginUpload(std::move(first));
  }

  absl::Status Append(const v1::CreateModelRequest& message,
                      ModelUpload& upload) override {
    if (message.has_graph() || message.has_onnx() || !message.name().empty()) {
      return absl::InvalidArgumentError(
          "only the first message may have a graph or a name");
    }
    return upload.draft.Append(message.chunk());
  }

  // Each upload has a place in the queue, which bounds these threads.
  absl::Status Process(ModelUpload upload) override {
    try {
      std::thread(&Reactor::Create, this, std::move(upload)).detach();
    } catch (const std::system_error& error) {
      return TryAgainLater(
          absl::StrCat("cannot start a thread: ", error.what()));
    }
    return absl::OkStatus();
  }

  void Create(ModelUpload&& upload) {
    const auto checkpoint = [this] {
      // The limits count live memory, so what was freed must not stay resident.
      TrimHeap();
      return CheckNotAborted();
    };
    // FinishUpload destroys the upload, so its place is free before the reply.
    absl::StatusOr<v1::Model> model =
        handlers().models().FinishUpload(std::move(upload), checkpoint);
    if (!model.ok()) return Fail(model.status());
    *response_.mutable_model() = *std::move(model);
    Finish(record_.End(absl::OkStatus()));
  }

  void Fail(const absl::Status& status) override {
    Finish(record_.End(status));
  }

  v1::CreateModelResponse& response_;
  const CallRecord record_{&context(), "CreateModel"};
};

}  // namespace

CreateModelReactor* StartCreateModel(grpc::CallbackServerContext* context,
                                     v1::CreateModelResponse* response,
                                     Handlers& handlers, Tokens& tokens) {
  return Reactor::Launch<Reactor>("CreateModel", *context, handlers, tokens,
                                  *response);
}

}  // namespace convd
