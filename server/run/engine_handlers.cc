#include "server/run/engine_handlers.h"

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/sha256.h"
#include "common/status_macros.h"
#include "graph/proto/constants.h"
#include "graph/proto/reader.h"
#include "graph/proto/tensors.h"
#include "graph/proto/writer.h"
#include "server/run/model_handlers.h"
#include "server/run/run_inputs.h"

namespace convd {
namespace {

using ipc::v1::Reply;

absl::StatusOr<ipc::v1::Permute> PlanPermute(
    const v1::ConvertFullyConnectedWeightsRequest& request,
    const TensorDesc& weights) {
  if (weights.shape.size() != 2) {
    return absl::InvalidArgumentError(absl::StrCat("weights.shape is ",
                                                   ToString(weights.shape),
                                                   ", but must be [out, in]"));
  }
  const TensorDesc features{.shape = {request.feature_shape().begin(),
                                      request.feature_shape().end()}};
  RETURN_IF_ERROR(ValidateTensor(features, "feature_shape"));
  if (features.shape.empty() || features.elements() != weights.shape[1]) {
    return absl::InvalidArgumentError(
        absl::StrCat("feature_shape is ", ToString(features.shape),
                     ", but must be (C, spatial...) with the weights' ",
                     weights.shape[1], " features"));
  }
  if (request.trained_layout() == v1::LAYOUT_UNSPECIFIED ||
      request.layout() == v1::LAYOUT_UNSPECIFIED) {
    return absl::InvalidArgumentError(
        "trained_layout and layout are both required");
  }
  RETURN_IF_ERROR(
      FromProto(request.trained_layout(), "trained_layout").status());
  RETURN_IF_ERROR(FromProto(request.layout(), "layout").status());
  ipc::v1::Permute permute;
  permute.set_element_bytes(SizeOf(weights.type));
  permute.set_rows(weights.shape[0]);
  permute.set_channels(features.shape[0]);
  permute.set_positions(weights.shape[1] / features.shape[0]);
  permute.set_from(request.trained_layout());
  return permute;
}

// Calls back with `respond(reply)`, or the engine's error. The ticket, and what
// `respond` holds, are given up first: the client's next request needs them.
template <typename Response, typename Respond>
Done<Reply> ThenRespond(Admission::Ticket ticket, Done<Response> done,
                        Respond respond) {
  return [ticket = std::move(ticket), done = std::move(done),
          respond = std::optional(std::move(respond))](
             absl::StatusOr<Reply> reply) mutable {
    absl::StatusOr<Response> response =
        reply.ok() ? absl::StatusOr<Response>((*respond)(*reply))
                   : reply.status();
    respond.reset();
    ticket.reset();
    done(std::move(response));
  };
}

}  // namespace

absl::Status EngineHandlers::Explain(const v1::ExplainRequest& request,
                                     Call<v1::ExplainResponse> call) {
  EngineCall explain{.cancelled = std::move(call.cancelled)};
  v1::Graph& names = *explain.request.mutable_explain()->mutable_graph();
  v1::ExplainResponse response;
  SignaturePtr signature;
  if (request.has_graph()) {
    ASSIGN_OR_RETURN(const ModelDraft draft,
                     BeginModel(request.graph(), limits_));
    // The other passes need the constants' data.
    ASSIGN_OR_RETURN(Graph graph, ReadGraph(draft.graph_proto()));
    PassContext context;
    RETURN_IF_ERROR(pass::ExpandComposites(graph, context));
    names = WriteGraph(graph);
    TakeData(names);
    ASSIGN_OR_RETURN(signature, InferSignature(graph, names, request.inputs(),
                                               limits_.max_batch_size));
  } else {
    ASSIGN_OR_RETURN(const NamedModel named, store_.Resolve(request.model()));
    names = named.model->graph_proto();
    ASSIGN_OR_RETURN(signature,
                     InferSignature(named.model->model->graph, names,
                                    request.inputs(), limits_.max_batch_size));
    ASSIGN_OR_RETURN(
        const int64_t most_requests,
        named.interface ? BatchLimit(*named.interface, *signature) : INT64_MAX);
    if (most_requests < 2) {
      response.set_not_batched_reason(
          "the model's max_batch_size leaves no room for two such requests");
    }
    response.set_model_id(named.model->id());
  }
  *response.mutable_outputs() = NamedOutputs(*signature, names);
  if (signature->capacity == 1)
    response.set_not_batched_reason(signature->not_batched_reason);
  for (const TensorDesc& input : signature->inputs) {
    *explain.request.mutable_explain()->add_inputs() = ToProto(input);
  }
  ASSIGN_OR_RETURN(Supervisor * engine, engines_.Pick(request.device()));
  ASSIGN_OR_RETURN(Admission::Ticket ticket, admission_.Admit("Explain", 0));
  explain.fingerprint = Sha256(explain.request.SerializeAsCord());
  explain.done =
      ThenRespond(std::move(ticket), std::move(call.done),
                  [response = std::move(response)](const Reply& reply) mutable {
                    response.MergeFrom(reply.explanation());
                    return std::move(response);
                  });
  engine->Submit(std::move(explain));
  return absl::OkStatus();
}

absl::Status EngineHandlers::Convert(
    const v1::ConvertFullyConnectedWeightsRequest& request,
    Call<v1::ConvertFullyConnectedWeightsResponse> call) {
  ASSIGN_OR_RETURN(const TensorDesc weights,
                   FromProto(request.weights(), "weights"));
  RETURN_IF_ERROR(
      CheckDataLength(request.weights().data(), weights, "weights"));
  ASSIGN_OR_RETURN(ipc::v1::Permute permute, PlanPermute(request, weights));
  v1::ConvertFullyConnectedWeightsResponse response;
  *response.mutable_weights() = ToProto(weights);
  if (request.trained_layout() == request.layout()) {
    response.mutable_weights()->set_data(request.weights().data());
    call.done(std::move(response));
    return absl::OkStatus();
  }
  ExtentPlanner extents;
  *permute.mutable_input() = extents.Add(weights.bytes());
  *permute.mutable_output() = extents.Add(weights.bytes());
  ASSIGN_OR_RETURN(Supervisor * engine, engines_.Pick(""));
  ASSIGN_OR_RETURN(Admission::Ticket ticket,
                   admission_.Admit("Convert", extents.total_bytes()));
  ASSIGN_OR_RETURN(const auto region, regions_.Acquire(extents.total_bytes()));
  region->memory()->Write(permute.input(), request.weights().data());

  EngineCall convert{.region = region,
                     .cancelled = std::move(call.cancelled),
                     .fingerprint = permute.SerializeAsString()};
  convert.done = ThenRespond(
      std::move(ticket), std::move(call.done),
      [this, region, output = permute.output(),
       response = std::move(response)](const Reply& /*reply*/) mutable {
        response.mutable_weights()->set_data(
            ReplyData(AsChars(region->memory()->At(output)),
                      regions_.LendToReplies(region)));
        return std::move(response);
      });
  *convert.request.mutable_permute() = std::move(permute);
  engine->Submit(std::move(convert));
  return absl::OkStatus();
}

}  // namespace convd
