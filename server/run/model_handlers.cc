#include "server/run/model_handlers.h"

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

v1::Model Describe(const NamedModel& named) {
  v1::Model model;
  model.set_id(named.model->id());
  model.set_name(named.name);
  *model.mutable_graph() = named.model->graph_proto();
  model.set_constant_bytes(named.model->constant_bytes);
  return model;
}

}  // namespace

absl::StatusOr<ModelDraft> BeginModel(v1::Graph graph, const Limits& limits) {
  int64_t count = 0;  // A node counts once for each of its outputs.
  for (const v1::Node& node : graph.nodes())
    count += 1 + node.more_outputs_size();
  RETURN_IF_ERROR(CheckLimit("the count of graph.nodes", count,
                             "--max-graph-nodes", limits.max_graph_nodes));
  ASSIGN_OR_RETURN(ModelDraft draft, ModelDraft::Begin(std::move(graph)));
  RETURN_IF_ERROR(CheckLimit("the byte count of the model's constants",
                             draft.constant_bytes(), "--max-model-bytes",
                             limits.max_model_bytes));
  return draft;
}

absl::StatusOr<ModelUpload> ModelHandlers::BeginUpload(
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
          : BeginModel(std::move(*first.mutable_graph()), limits_));
  ASSIGN_OR_RETURN(Admission::Ticket ticket,
                   admission_.Admit("CreateModel", draft.constant_bytes()));
  RETURN_IF_ERROR(draft.Append(first.chunk()));
  return ModelUpload{std::move(ticket), name, std::move(draft)};
}

absl::StatusOr<v1::Model> ModelHandlers::FinishUpload(
    ModelUpload upload, const std::function<absl::Status()>& checkpoint) {
  const auto admit = [&](int64_t bytes) -> absl::Status {
    RETURN_IF_ERROR(checkpoint());
    return admission_.Grow(upload.ticket, bytes);
  };
  NamedModel named{.name = upload.name};
  const auto meter = std::make_shared<MemoryMeter>(MemoryMeter{admit});
  ASSIGN_OR_RETURN(ModelSource source, std::move(upload.draft).Finish(meter));
  // Only a model that goes to disk needs its source once it is built.
  const auto to_save =
      named.name.empty() ? std::nullopt : std::optional(source);
  ASSIGN_OR_RETURN(named.model, store_.FindOrBuild(std::move(source), meter));
  RETURN_IF_ERROR(checkpoint());
  RETURN_IF_ERROR(engines_.Warm(named.model));
  // A caller that has gone may since have stored something newer.
  RETURN_IF_ERROR(checkpoint());
  RETURN_IF_ERROR(to_save ? store_.Save(named, *to_save)
                          : store_.Cache(named.model));
  return Describe(named);
}

absl::Status ModelHandlers::DeleteModel(const v1::DeleteModelRequest& request) {
  return store_.Delete(request.model());
}

absl::Status ModelHandlers::GetModel(const v1::GetModelRequest& request,
                                     const Call<v1::GetModelResponse>& call) {
  ASSIGN_OR_RETURN(ModelPtr model, store_.Find(request.model()));
  v1::GetModelResponse response;
  *response.mutable_model() =
      Describe({.name = request.model().name(), .model = std::move(model)});
  call.done(std::move(response));
  return absl::OkStatus();
}

absl::Status ModelHandlers::ListModels(
    const v1::ListModelsRequest& request,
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

}  // namespace convd
