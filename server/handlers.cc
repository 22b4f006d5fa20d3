#include "server/handlers.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace convd {
namespace {

constexpr int kDefaultPage = 100;
constexpr int kLargestPage = 1000;
constexpr int64_t kSharedRegionBytes = 4 << 20;

v1::Model Describe(const NamedModel& named) {
  v1::Model model;
  model.set_id(named.model->id());
  model.set_name(named.name);
  *model.mutable_graph() = named.model->graph_proto();
  model.set_constant_bytes(named.model->constant_bytes);
  return model;
}

}  // namespace

Handlers::Handlers(const Limits& limits, ModelStore& store, Engines& engines,
                   Post post)
    : limits_(limits),
      store_(store),
      engines_(engines),
      signatures_(limits.max_batch_size),
      admission_(limits),
      regions_(limits.pinned_bytes),
      staging_(regions_,
               std::min(kSharedRegionBytes,
                        limits.pinned_bytes / Limits().max_queue_requests)),
      batcher_(engines, regions_, std::move(post)) {
  // Faulting and pinning are slow, so the first request should find them done.
  for (const auto& spare : regions_.MakeSpares()) engines_.Lend(spare);
}

Handlers::Snapshot Handlers::snapshot() const {
  return {.queue = admission_.held(),
          .queued_runs = queued_runs_,
          .reply_bytes = regions_.lent_bytes(),
          .models = store_.counts(),
          .devices = engines_.LastSeen()};
}

absl::StatusOr<ModelDraft> Handlers::BeginModel(v1::Graph graph) const {
  RETURN_IF_ERROR(CheckLimit("the count of graph.nodes", graph.nodes_size(),
                             "--max-graph-nodes", limits_.max_graph_nodes));
  ASSIGN_OR_RETURN(ModelDraft draft, ModelDraft::Begin(std::move(graph)));
  RETURN_IF_ERROR(CheckLimit("the byte count of the model's constants",
                             draft.constant_bytes(), "--max-model-bytes",
                             limits_.max_model_bytes));
  return draft;
}

absl::StatusOr<ModelUpload> Handlers::BeginUpload(
    v1::CreateModelRequest first) {
  if (!first.has_graph() && !first.has_onnx()) {
    return absl::InvalidArgumentError(
        "the first message must have a graph or onnx");
  }
  const std::string& name = first.name();
  RETURN_IF_ERROR(ValidateModelName(name));
  if (!name.empty()) RETURN_IF_ERROR(store_.CheckWritable(name));
  ASSIGN_OR_RETURN(
      ModelDraft draft,
      first.has_onnx()
          ? ModelDraft::Begin(first.onnx(), {limits_.max_model_bytes,
                                             limits_.max_graph_nodes})
          : BeginModel(std::move(*first.mutable_graph())));
  ASSIGN_OR_RETURN(Admission::Ticket ticket,
                   admission_.Admit("CreateModel", draft.constant_bytes()));
  RETURN_IF_ERROR(draft.Append(first.chunk()));
  return ModelUpload{std::move(ticket), name, std::move(draft)};
}

absl::StatusOr<v1::Model> Handlers::FinishUpload(
    ModelUpload upload, const std::function<absl::Status()>& checkpoint) {
  const auto admit = [&](int64_t bytes) -> absl::Status {
    RETURN_IF_ERROR(checkpoint());
    return admission_.Grow(upload.ticket, bytes);
  };
  NamedModel named{.name = upload.name};
  ASSIGN_OR_RETURN(named.model, store_.Finish(upload.draft, admit));
  RETURN_IF_ERROR(checkpoint());
  RETURN_IF_ERROR(engines_.Warm(named.model));
  // A caller that has gone may since have stored something newer.
  RETURN_IF_ERROR(checkpoint());
  RETURN_IF_ERROR(named.name.empty() ? store_.Cache(named.model)
                                     : store_.Save(named));
  return Describe(named);
}

absl::Status Handlers::DeleteModel(const v1::DeleteModelRequest& request) {
  return store_.Delete(request.model());
}

absl::Status Handlers::GetModel(const v1::GetModelRequest& request,
                                const Call<v1::GetModelResponse>& call) {
  ASSIGN_OR_RETURN(ModelPtr model, store_.Find(request.model()));
  v1::GetModelResponse response;
  *response.mutable_model() =
      Describe({.name = request.model().name(), .model = std::move(model)});
  call.done(std::move(response));
  return absl::OkStatus();
}

absl::Status Handlers::ListModels(const v1::ListModelsRequest& request,
                                  const Call<v1::ListModelsResponse>& call) {
  if (request.page_size() < 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "page_size is ", request.page_size(), ", but must not be negative"));
  }
  const int size = request.page_size() == 0
                       ? kDefaultPage
                       : std::min(request.page_size(), kLargestPage);
  std::vector<NamedModel> page = store_.List(request.page_token(), size + 1);
  v1::ListModelsResponse response;
  if (std::ssize(page) > size) {
    page.pop_back();
    response.set_next_page_token(page.back().name);
  }
  for (const NamedModel& named : page) {
    v1::Model& model = *response.add_models() = Describe(named);
    model.mutable_graph()->clear_nodes();
  }
  call.done(std::move(response));
  return absl::OkStatus();
}

absl::Status Handlers::ListDevices(const v1::ListDevicesRequest& /*request*/,
                                   Call<v1::ListDevicesResponse> call) {
  engines_.List(std::move(call.done));
  return absl::OkStatus();
}

}  // namespace convd
