#include "server/inference/service.h"

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "common/mutex.h"
#include "common/status_macros.h"
#include "inference/inference.grpc.pb.h"
#include "server/inference/messages.h"
#include "server/rpc/grpc_call.h"
#include "server/version.h"

namespace convd {
namespace {

// Of the ModelInfer calls on each model. Thread-safe.
class Statistics {
 public:
  void Record(const ModelPtr& model, const std::string& name, absl::Time start,
              bool succeeded, int64_t samples) {
    const absl::Time now = absl::Now();
    const MutexLock lock(mutex_);
    if (!Has(model, name)) {
      std::erase_if(entries_,
                    [](const auto& e) { return e.second.model.expired(); });
      entries_[name] = {model};
    }
    inference::ModelStatistics& totals = entries_[name].totals;
    inference::InferStatistics& times = *totals.mutable_inference_stats();
    auto& time = succeeded ? *times.mutable_success() : *times.mutable_fail();
    time.set_count(time.count() + 1);
    time.set_ns(time.ns() + absl::ToInt64Nanoseconds(now - start));
    totals.set_last_inference(absl::ToUnixMillis(now));
    if (!succeeded) return;
    totals.set_inference_count(totals.inference_count() + samples);
    totals.set_execution_count(time.count());
    // perf_analyzer tells from this count that the model ran. The time of a
    // call is not broken down.
    times.mutable_queue()->set_count(time.count());
  }

  inference::ModelStatistics Of(const NamedModel& named) {
    const MutexLock lock(mutex_);
    inference::ModelStatistics totals;
    if (Has(named.model, named.name)) totals = entries_[named.name].totals;
    totals.set_name(named.name);
    totals.set_version(kModelVersion);
    return totals;
  }

 private:
  struct Entry {
    std::weak_ptr<const StoredModel> model;
    inference::ModelStatistics totals;
  };

  // A model that replaces another starts from zero.
  bool Has(const ModelPtr& model, const std::string& name) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto found = entries_.find(name);
    return found != entries_.end() && found->second.model.lock() == model;
  }

  Mutex mutex_;
  std::map<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

void DropTensors(inference::ModelInferRequest& request) {
  request.mutable_raw_input_contents()->DeleteSubrange(
      0, request.raw_input_contents_size());
  for (auto& input : *request.mutable_inputs())
    input.set_allocated_contents(nullptr);
}

class Service final : public inference::GRPCInferenceService::CallbackService {
 public:
  Service(Handlers& handlers, ModelStore& store)
      : handlers_(handlers), store_(store) {}

 private:
  using Context = grpc::CallbackServerContext;
  using Reactor = grpc::ServerUnaryReactor;
  using Request = inference::ModelRequest;

  static Reactor* Reply(Context* context, std::string_view method,
                        const absl::Status& status = absl::OkStatus()) {
    Reactor* reactor = context->DefaultReactor();
    reactor->Finish(CallRecord(context, method).End(status));
    return reactor;
  }

  absl::StatusOr<ModelPtr> Find(const Request& request) {
    ASSIGN_OR_RETURN(const v1::ModelRef ref,
                     RefTo(request.name(), request.version()));
    return store_.Find(ref);
  }

  std::vector<NamedModel> All() const { return store_.List("", INT64_MAX); }

  Reactor* ServerLive(Context* context,
                      const inference::ServerLiveRequest* /*request*/,
                      inference::ServerLiveResponse* response) override {
    response->set_live(true);
    return Reply(context, "ServerLive");
  }

  Reactor* ServerReady(Context* context,
                       const inference::ServerReadyRequest* /*request*/,
                       inference::ServerReadyResponse* response) override {
    response->set_ready(handlers_.ready());
    return Reply(context, "ServerReady");
  }

  Reactor* ModelReady(Context* context, const Request* request,
                      inference::ModelReadyResponse* response) override {
    response->set_ready(handlers_.ready() && Find(*request).ok());
    return Reply(context, "ModelReady");
  }

  Reactor* ServerMetadata(
      Context* context, const inference::ServerMetadataRequest* /*request*/,
      inference::ServerMetadataResponse* response) override {
    response->set_name("convd");
    response->set_version(kVersion);
    for (const char* extension :
         {"model_configuration", "model_repository", "statistics"}) {
      response->add_extensions(extension);
    }
    return Reply(context, "ServerMetadata");
  }

  Reactor* ModelMetadata(Context* context, const Request* request,
                         inference::ModelMetadataResponse* response) override {
    const auto model = Find(*request);
    if (model.ok()) {
      *response = MetadataOf(request->name(), (*model)->model->graph,
                             (*model)->graph_proto());
    }
    return Reply(context, "ModelMetadata", model.status());
  }

  Reactor* ModelConfig(Context* context, const Request* request,
                       inference::ModelConfigResponse* response) override {
    const auto model = Find(*request);
    if (model.ok()) {
      *response = ConfigOf(request->name(), (*model)->model->graph,
                           (*model)->graph_proto());
    }
    return Reply(context, "ModelConfig", model.status());
  }

  Reactor* ModelStatistics(
      Context* context, const Request* request,
      inference::ModelStatisticsResponse* response) override {
    absl::Status status;
    if (request->name().empty()) {
      for (const NamedModel& named : All()) {
        *response->add_model_stats() = statistics_.Of(named);
      }
    } else if (const auto model = Find(*request); model.ok()) {
      *response->add_model_stats() = statistics_.Of({request->name(), *model});
    } else {
      status = model.status();
    }
    return Reply(context, "ModelStatistics", status);
  }

  Reactor* RepositoryIndex(
      Context* context, const inference::RepositoryIndexRequest* /*request*/,
      inference::RepositoryIndexResponse* response) override {
    for (const NamedModel& named : All()) {
      inference::ModelIndex& entry = *response->add_models();
      entry.set_name(named.name);
      entry.set_version(kModelVersion);
      entry.set_state("READY");
    }
    return Reply(context, "RepositoryIndex");
  }

  Reactor* ModelInfer(Context* context,
                      const inference::ModelInferRequest* request,
                      inference::ModelInferResponse* response) override {
    return Unary(handlers_, context, "ModelInfer", response,
                 [&](Call<inference::ModelInferResponse> call) {
                   return Infer(request, std::move(call));
                 });
  }

  // gRPC keeps `request` until the call is done.
  absl::Status Infer(const inference::ModelInferRequest* request,
                     Call<inference::ModelInferResponse> call) {
    const absl::Time start = absl::Now();
    ASSIGN_OR_RETURN(const v1::RunRequest run, Decode(*request));
    DropTensors(const_cast<inference::ModelInferRequest&>(*request));
    ASSIGN_OR_RETURN(const ModelPtr model, store_.Find(run.model()));
    const auto done = [this, request, start, model,
                       reply = std::move(call.done)](
                          const absl::StatusOr<v1::RunResponse>& ran) {
      auto response = ran.ok() ? Encode(*request, *ran) : ran.status();
      const bool has_batch = ran.ok() && !request->inputs(0).shape().empty();
      statistics_.Record(model, request->model_name(), start, response.ok(),
                         has_batch ? request->inputs(0).shape(0) : 1);
      reply(std::move(response));
    };
    const absl::Status status =
        handlers_.runs().Run(run, {std::move(call.cancelled), done});
    if (!status.ok()) done(status);
    return absl::OkStatus();
  }

  Handlers& handlers_;
  ModelStore& store_;
  Statistics statistics_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeInferenceService(Handlers& handlers,
                                                    ModelStore& store) {
  return std::make_unique<Service>(handlers, store);
}

}  // namespace convd
