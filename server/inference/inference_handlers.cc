#include "server/inference/inference_handlers.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "server/inference/descriptions.h"
#include "server/inference/messages.h"
#include "server/run/counted_call.h"
#include "server/version.h"

namespace convd {
namespace {

// An empty `version` means the highest.
absl::StatusOr<NamedModel> Choose(const std::vector<NamedModel>& versions,
                                  const std::string& version) {
  if (version.empty()) return versions.back();
  std::vector<std::string> served;
  for (const NamedModel& named : versions) {
    if (served.emplace_back(std::to_string(named.version)) == version)
      return named;
  }
  return absl::NotFoundError(
      absl::StrCat("the version is ", Quote(version), ", but the model ",
                   Quote(versions[0].name), " serves only version ",
                   absl::StrJoin(served, ", ")));
}

}  // namespace

// A call of Infer. One thread at a time has it.
struct InferenceHandlers::Job {
  NamedModel named;  // It keeps alive what `inference` points to.
  Inference inference;
  std::string id;
  double queue_seconds = 0;
  Call<inference::ModelInferResponse> call;

  absl::StatusOr<inference::ModelInferResponse> Respond(
      const v1::RunResponse& ran) const {
    inference::ModelInferResponse response;
    response.set_model_name(named.name);
    response.set_model_version(std::to_string(named.version));
    response.set_id(id);
    RETURN_IF_ERROR(Encode(inference.outputs, named.interface->has_batch_axis,
                           ran, response));
    return response;
  }
};

inference::ServerMetadataResponse InferenceHandlers::ServerMetadata() {
  inference::ServerMetadataResponse response;
  response.set_name("convd");
  response.set_version(kVersion);
  for (const char* extension :
       {"binary_tensor_data", "classification", "model_configuration",
        "model_repository", "statistics"}) {
    response.add_extensions(extension);
  }
  return response;
}

bool InferenceHandlers::IsReady(const inference::ModelRequest& request) const {
  const auto versions = handlers_.store().VersionsOf(request.name());
  return handlers_.ready() && versions.ok() &&
         Choose(*versions, request.version()).ok();
}

absl::StatusOr<inference::ModelMetadataResponse> InferenceHandlers::Metadata(
    const inference::ModelRequest& request) const {
  ASSIGN_OR_RETURN(const auto versions,
                   handlers_.store().VersionsOf(request.name()));
  ASSIGN_OR_RETURN(const NamedModel named, Choose(versions, request.version()));
  return MetadataOf(named, versions);
}

absl::StatusOr<inference::ModelConfigResponse> InferenceHandlers::Config(
    const inference::ModelRequest& request) const {
  ASSIGN_OR_RETURN(const auto versions,
                   handlers_.store().VersionsOf(request.name()));
  ASSIGN_OR_RETURN(const NamedModel named, Choose(versions, request.version()));
  inference::ModelConfigResponse response;
  *response.mutable_config() = ConfigOf(named, versions);
  return response;
}

absl::StatusOr<inference::ModelStatisticsResponse>
InferenceHandlers::Statistics(const inference::ModelRequest& request) const {
  const ModelStore& store = handlers_.store();
  ASSIGN_OR_RETURN(auto versions, request.name().empty()
                                      ? store.AllVersions()
                                      : store.VersionsOf(request.name()));
  if (!request.name().empty() && !request.version().empty()) {
    ASSIGN_OR_RETURN(const NamedModel named,
                     Choose(versions, request.version()));
    versions = {named};
  }
  inference::ModelStatisticsResponse response;
  for (const NamedModel& named : versions)
    *response.add_model_stats() = StatisticsOf(named);
  return response;
}

absl::Status InferenceHandlers::Infer(
    inference::ModelInferRequest& request,
    Call<inference::ModelInferResponse> call) {
  ASSIGN_OR_RETURN(const auto versions,
                   handlers_.store().VersionsOf(request.model_name()));
  const auto job = std::make_shared<Job>();
  ASSIGN_OR_RETURN(job->named, Choose(versions, request.model_version()));
  return Counted(job->named.statistics, std::move(call),
                 [&](auto counted) -> absl::Status {
                   ASSIGN_OR_RETURN(job->inference,
                                    Decode(request, *job->named.interface));
                   job->id = request.id();
                   job->call = std::move(counted);
                   return Advance(job);
                 });
}

void InferenceHandlers::CountFailure(const inference::ModelRequest& model,
                                     const absl::Status& status) const {
  const auto versions = handlers_.store().VersionsOf(model.name());
  const auto named =
      versions.ok() ? Choose(*versions, model.version()) : versions.status();
  if (named.ok()) named->statistics->RecordCall(status, 0);
}

absl::Status InferenceHandlers::Advance(const std::shared_ptr<Job>& job) {
  Inference& inference = job->inference;
  if (inference.pictures.empty()) {
    const auto respond = [job](const absl::StatusOr<v1::RunResponse>& ran) {
      job->call.done(ran.ok() ? job->Respond(*ran) : ran.status());
    };
    // Moved, so that the data is freed as soon as it has been staged.
    const v1::RunRequest run = std::move(inference.run);
    return handlers_.runs().RunOn(job->named, run,
                                  {job->call.cancelled, respond},
                                  {.queue_seconds = job->queue_seconds});
  }
  Inference::Pictures next = std::move(inference.pictures.back());
  inference.pictures.pop_back();
  const auto resume = [this, job,
                       index = next.index](absl::StatusOr<PictureBatch> batch) {
    if (!batch.ok()) return job->call.done(batch.status());
    v1::Tensor& input = *job->inference.run.mutable_inputs(index);
    batch->tensor.set_name(input.name());
    input = std::move(batch->tensor);
    job->queue_seconds += batch->queue_seconds;
    if (const absl::Status status = Advance(job); !status.ok())
      job->call.done(status);
  };
  return pictures_.Read(job->named.model->id(), *next.input,
                        std::move(next.files), {job->call.cancelled, resume});
}

inference::RepositoryIndexResponse InferenceHandlers::Index(
    const inference::RepositoryIndexRequest& request) const {
  inference::RepositoryIndexResponse response;
  const auto states = repository_.state().models;
  for (const NamedModel& named : handlers_.store().AllVersions()) {
    inference::ModelIndex& entry = *response.add_models();
    entry.set_name(named.name);
    entry.set_version(std::to_string(named.version));
    entry.set_state("READY");
    entry.set_model_id(named.model->id());
  }
  if (request.ready()) return response;
  // What is not serving has no version, even if older ones of its name serve.
  for (const auto& [name, state] : states) {
    if (state.status.ok() && !state.is_loading && !state.is_unloaded) continue;
    inference::ModelIndex& entry = *response.add_models();
    entry.set_name(name);
    entry.set_state(state.is_loading ? "LOADING" : "UNAVAILABLE");
    if (!state.is_loading)
      entry.set_reason(state.status.ok() ? "unloaded" : state.status.message());
  }
  std::ranges::stable_sort(*response.mutable_models(), {},
                           &inference::ModelIndex::name);
  return response;
}

absl::Status InferenceHandlers::Load(
    const inference::RepositoryModelRequest& request) {
  if (!request.parameters().empty()) {
    return absl::UnimplementedError(
        "a load call cannot bring a configuration or files: put them in the "
        "folder of --models, or use `convd load`");
  }
  return repository_.Load(request.model_name());
}

absl::Status InferenceHandlers::Unload(
    const inference::RepositoryModelRequest& request) {
  return repository_.Unload(request.model_name());
}

absl::Status NoTraceExtension() {
  return absl::UnimplementedError(
      "traces are not supported: use `convd explain --trace`, or the metrics "
      "of --http-listen");
}

absl::Status NoLoggingExtension() {
  return absl::UnimplementedError(
      "log settings cannot be read or changed: start the server with --verbose "
      "or --log-json");
}

}  // namespace convd
