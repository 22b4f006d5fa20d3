#include "server/run/run_handlers.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/invalid.h"
#include "common/quote.h"
#include "common/sha256.h"
#include "common/status_macros.h"
#include "graph/proto/constants.h"
#include "graph/proto/reader.h"
#include "graph/proto/tensors.h"
#include "graph/proto/writer.h"
#include "server/base/seconds.h"
#include "server/models/model_interface.h"
#include "server/run/counted_call.h"
#include "server/run/model_handlers.h"

namespace convd {
namespace {

using ipc::v1::Reply;
using Tensors = google::protobuf::RepeatedPtrField<v1::Tensor>;

constexpr int64_t kSharedRegionBytes = 4 << 20;
// A longer copy outlasts the spin of an engine that is woken for it.
constexpr int64_t kWakingBytes = 4 << 20;
// For smaller outputs, a copy in a local reply costs less than a mapping.
constexpr int64_t kSharedOutputBytes = 16 << 10;

// A request's inputs, in the graph's order.
struct Inputs {
  std::vector<TensorDesc> descs;
  std::vector<absl::Cord> data;
  std::vector<size_t> places;  // Of each of the request's tensors among them.
};

// Tensors go by name if any has one, and otherwise by order.
// Gives the request's index for each of the graph's inputs.
absl::StatusOr<std::vector<int>> MatchInputs(const v1::Graph& graph,
                                             const Tensors& given) {
  const auto expected = [&] {
    return Quote(absl::StrJoin(graph.inputs(), ", "));
  };
  if (given.size() != graph.inputs_size()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "inputs has ", given.size(), " tensors, but the model takes ",
        graph.inputs_size(), ": ", expected()));
  }
  const bool by_name = std::ranges::any_of(
      given, [](const v1::Tensor& tensor) { return !tensor.name().empty(); });
  std::vector<int> matched(given.size(), -1);
  for (int index = 0; index < given.size(); ++index) {
    const v1::Tensor& tensor = given[index];
    const int64_t place =
        by_name ? std::ranges::find(graph.inputs(), tensor.name()) -
                      graph.inputs().begin()
                : index;
    if (place == given.size() || matched[place] >= 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("inputs[", index, "].name is ", Quote(tensor.name()),
                       ", but the model takes one each of ", expected()));
    }
    matched[place] = index;
  }
  return matched;
}

std::string InputField(size_t index, size_t count) {
  return count == 1 ? "input" : absl::StrCat("inputs[", index, "]");
}

absl::StatusOr<Inputs> ReadInputs(const v1::Graph& names,
                                  const Tensors& given) {
  ASSIGN_OR_RETURN(const auto matched, MatchInputs(names, given));
  Inputs inputs{.places = std::vector<size_t>(matched.size())};
  for (size_t index = 0; index < matched.size(); ++index) {
    const v1::Tensor& tensor = given[matched[index]];
    ASSIGN_OR_RETURN(inputs.descs.emplace_back(),
                     FromProto(tensor, InputField(index, matched.size())));
    inputs.data.push_back(tensor.data());
    inputs.places[matched[index]] = index;
  }
  return inputs;
}

absl::Status CheckDataLengths(std::span<const absl::Cord> inputs,
                              const Signature& signature) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    RETURN_IF_ERROR(CheckDataLength(inputs[index], signature.inputs[index],
                                    InputField(index, inputs.size())));
  }
  return absl::OkStatus();
}

absl::StatusOr<SignaturePtr> Infer(const Graph& graph, const v1::Graph& names,
                                   const Tensors& given,
                                   int64_t max_batch_size) {
  ASSIGN_OR_RETURN(Inputs inputs, ReadInputs(names, given));
  return InferSignature(graph, std::move(inputs.descs), max_batch_size);
}

// Counts the samples of `run`, and keeps it and its batch to the model's limit.
absl::Status LimitBatch(const ModelInterface& interface, QueuedRun& run) {
  const Shape& shape = run.signature->inputs[0].shape;
  if (interface.has_batch_axis && !shape.empty()) run.samples = shape[0];
  if (!interface.max_batch_size) return absl::OkStatus();
  const int64_t most = std::max<int64_t>(*interface.max_batch_size, 1);
  if (run.samples > most) {
    return Invalid("the request has ", run.samples,
                   " samples, but the model's max_batch_size is ", most);
  }
  run.max_batch_requests = most / run.samples;
  return absl::OkStatus();
}

// Gives `run` its model and its signature, which takes the descriptors.
absl::StatusOr<Inputs> Resolve(const v1::RunRequest& request,
                               const NamedModel& named,
                               SignatureCache& signatures, QueuedRun& run) {
  run.model = named.model;
  run.statistics = named.statistics;
  ASSIGN_OR_RETURN(Inputs inputs,
                   ReadInputs(run.model->graph_proto(), request.inputs()));
  ASSIGN_OR_RETURN(run.signature, signatures.Infer(*run.model->model,
                                                   std::move(inputs.descs)));
  if (named.interface) RETURN_IF_ERROR(LimitBatch(*named.interface, run));
  return inputs;
}

// Checks that each input lies within the client's region. In the graph's order.
absl::StatusOr<std::vector<Staged>> Locate(const Inputs& inputs,
                                           const Signature& signature,
                                           const LocalTensors& tensors) {
  const size_t count = inputs.places.size();
  if (tensors.offsets.size() != count) {
    return Invalid("offsets has ", tensors.offsets.size(),
                   " numbers, but inputs has ", count, " tensors");
  }
  std::vector<Staged> located(count, {.region = tensors.region});
  for (size_t index = 0; index < count; ++index) {
    const size_t place = inputs.places[index];
    const int64_t offset = tensors.offsets[index];
    const int64_t bytes = signature.inputs[place].bytes();
    if (!inputs.data[place].empty()) {
      return Invalid(InputField(index, count), " has both data and an offset");
    }
    if (offset < 0 || offset > tensors.region->bytes() - bytes) {
      return Invalid("offsets[", index, "] is ", offset, ", but the input has ",
                     bytes, " bytes and its region ", tensors.region->bytes());
    }
    located[place].extent.set_offset(offset);
    located[place].extent.set_length(bytes);
  }
  return located;
}

Tensors NamedOutputs(const Signature& signature, const v1::Graph& names) {
  Tensors outputs;
  for (int index = 0; index < names.outputs_size(); ++index) {
    v1::Tensor& tensor = *outputs.Add() =
        ToProto(signature.output_shapes[index]);
    tensor.set_name(names.outputs(index));
  }
  return outputs;
}

v1::Graph GraphOf(const v1::Layer& layer) {
  v1::Graph graph;
  graph.add_inputs("input");
  graph.add_outputs("output");
  v1::Node& node = *graph.add_nodes();
  *node.mutable_layer() = layer;
  node.add_inputs("input");
  node.set_output("output");
  return graph;
}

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

RunHandlers::RunHandlers(const Limits& limits, ModelStore& store,
                         Engines& engines, Admission& admission, Post post)
    : limits_(limits),
      store_(store),
      engines_(engines),
      admission_(admission),
      signatures_(limits.max_batch_size),
      regions_(limits.pinned_bytes),
      staging_(regions_,
               std::min(kSharedRegionBytes,
                        limits.pinned_bytes / Limits().max_queue_requests)),
      batcher_(engines, regions_, std::move(post)) {
  // Faulting and pinning are slow, so the first request should find them done.
  for (const auto& spare : regions_.MakeSpares()) engines_.Lend(spare);
}

absl::Status RunHandlers::AdmitRun(const std::string& owner, QueuedRun& run) {
  run.options.DiscardUnknownFields();  // They would wait with it, uncounted.
  const Signature& signature = *run.signature;
  const int64_t output_bytes = BytesOf(signature.outputs);
  RETURN_IF_ERROR(CheckLimit("the byte count of the output", output_bytes,
                             "--max-message-bytes", limits_.max_message_bytes));
  if (!run.options.device().empty()) {
    RETURN_IF_ERROR(engines_.Pick(run.options.device()).status());
  }
  if (run.ticket) return absl::OkStatus();
  ASSIGN_OR_RETURN(
      run.ticket,
      admission_.Admit(owner, BytesOf(signature.inputs) + output_bytes,
                       signature.operations));
  return absl::OkStatus();
}

absl::Status RunHandlers::CheckInputBytes(const Signature& signature) const {
  return CheckLimit("the byte count of the input", BytesOf(signature.inputs),
                    "--max-message-bytes", limits_.max_message_bytes);
}

absl::Status RunHandlers::WakeEngine(const QueuedRun& run) {
  if (engines_.spin() && BytesOf(run.signature->inputs) <= kWakingBytes) {
    ASSIGN_OR_RETURN(Supervisor * engine, engines_.Pick(run.options.device()));
    engine->Wake();
  }
  return absl::OkStatus();
}

absl::Status RunHandlers::StartRun(std::span<const absl::Cord> inputs,
                                   QueuedRun run, Call<v1::RunResponse> call) {
  RETURN_IF_ERROR(WakeEngine(run));
  const auto start = std::chrono::steady_clock::now();
  for (const absl::Cord& input : inputs) {
    ASSIGN_OR_RETURN(run.inputs.emplace_back(), staging_.Put(input));
  }
  run.copy_seconds = SecondsSince(start);
  Enqueue(std::move(run), std::move(call));
  return absl::OkStatus();
}

void RunHandlers::QueueRun(QueuedRun run, Call<v1::RunResponse> call) {
  const auto statistics = run.statistics;
  Counted(statistics, std::move(call), [&](Call<v1::RunResponse> counted) {
    Enqueue(std::move(run), std::move(counted));
    return absl::OkStatus();
  }).IgnoreError();
}

void RunHandlers::Enqueue(QueuedRun run, Call<v1::RunResponse> call) {
  run.response.set_model_id(run.model->id());
  *run.response.mutable_outputs() =
      NamedOutputs(*run.signature, run.model->graph_proto());
  run.cancelled = std::move(call.cancelled);
  run.done = std::move(call.done);
  batcher_.Submit(std::move(run));
  ++queued_runs_;
}

absl::Status RunHandlers::Run(const v1::RunRequest& request,
                              Call<v1::RunResponse> call) {
  ASSIGN_OR_RETURN(const NamedModel named, store_.Resolve(request.model()));
  return Counted(named.statistics, std::move(call), [&](auto counted) {
    return RunOn(named, request, std::move(counted));
  });
}

absl::Status RunHandlers::RunOn(const NamedModel& named,
                                const v1::RunRequest& request,
                                Call<v1::RunResponse> call,
                                EarlierStep earlier) {
  QueuedRun run{.queue_seconds = earlier.queue_seconds,
                .options = request.options(),
                .ticket = std::move(earlier.ticket)};
  ASSIGN_OR_RETURN(const Inputs inputs,
                   Resolve(request, named, signatures_, run));
  RETURN_IF_ERROR(CheckDataLengths(inputs.data, *run.signature));
  RETURN_IF_ERROR(AdmitRun(run.model->id(), run));
  return StartRun(inputs.data, std::move(run), std::move(call));
}

absl::Status RunHandlers::RunLocal(const v1::RunRequest& request,
                                   const LocalTensors& tensors,
                                   Call<v1::RunResponse> call) {
  ASSIGN_OR_RETURN(const NamedModel named, store_.Resolve(request.model()));
  return Counted(named.statistics, std::move(call), [&](auto counted) {
    return RunLocalOn(named, request, tensors, std::move(counted));
  });
}

absl::Status RunHandlers::RunLocalOn(const NamedModel& named,
                                     const v1::RunRequest& request,
                                     const LocalTensors& tensors,
                                     Call<v1::RunResponse> call) {
  QueuedRun run{.options = request.options()};
  ASSIGN_OR_RETURN(const Inputs inputs,
                   Resolve(request, named, signatures_, run));
  RETURN_IF_ERROR(CheckInputBytes(*run.signature));
  if (tensors.region) {
    ASSIGN_OR_RETURN(run.inputs, Locate(inputs, *run.signature, tensors));
  } else {
    RETURN_IF_ERROR(CheckDataLengths(inputs.data, *run.signature));
  }
  RETURN_IF_ERROR(AdmitRun(run.model->id(), run));
  tensors.outputs->wanted =
      BytesOf(run.signature->outputs) > kSharedOutputBytes;
  if (tensors.outputs->wanted) run.own_outputs = tensors.outputs;
  if (!tensors.region) {
    return StartRun(inputs.data, std::move(run), std::move(call));
  }
  RETURN_IF_ERROR(WakeEngine(run));
  Enqueue(std::move(run), std::move(call));
  return absl::OkStatus();
}

absl::StatusOr<RunUpload> RunHandlers::BeginRun(const v1::RunRequest& head) {
  ASSIGN_OR_RETURN(const NamedModel named, store_.Resolve(head.model()));
  absl::StatusOr<RunUpload> upload = BeginRunOn(named, head);
  if (!upload.ok() && named.statistics)
    named.statistics->RecordCall(upload.status(), 0);
  return upload;
}

absl::StatusOr<RunUpload> RunHandlers::BeginRunOn(const NamedModel& named,
                                                  const v1::RunRequest& head) {
  QueuedRun run{.options = head.options()};
  ASSIGN_OR_RETURN(Inputs inputs, Resolve(head, named, signatures_, run));
  RETURN_IF_ERROR(CheckInputBytes(*run.signature));
  RETURN_IF_ERROR(AdmitRun(run.model->id(), run));
  ExtentPlanner extents;
  for (const TensorDesc& desc : run.signature->inputs) {
    run.inputs.push_back({.extent = extents.Add(desc.bytes())});
  }
  ASSIGN_OR_RETURN(const auto region, regions_.Acquire(extents.total_bytes()));
  for (Staged& input : run.inputs) input.region = region;
  RunUpload upload(std::move(run), std::move(inputs.places));
  for (int index = 0; index < head.inputs_size(); ++index) {
    RETURN_IF_ERROR(upload.Append(index, head.inputs(index).data()));
  }
  return upload;
}

absl::Status RunHandlers::Conv(const v1::ConvRequest& request,
                               Call<v1::ConvResponse> call) {
  ASSIGN_OR_RETURN(ModelDraft draft,
                   BeginModel(GraphOf(request.layer()), limits_));
  Tensors inputs;
  *inputs.Add() = request.input();
  inputs[0].clear_name();
  const std::span data(&request.input().data(), 1);
  QueuedRun run{.options = request.options()};
  ASSIGN_OR_RETURN(run.signature, Infer(draft.graph(), draft.graph_proto(),
                                        inputs, limits_.max_batch_size));
  RETURN_IF_ERROR(CheckDataLengths(data, *run.signature));
  // Its model's id costs a digest of the weights, which a refusal should not.
  RETURN_IF_ERROR(AdmitRun("Conv", run));
  const auto meter = std::make_shared<MemoryMeter>();
  ASSIGN_OR_RETURN(ModelSource source, std::move(draft).Finish(meter));
  ASSIGN_OR_RETURN(run.model, store_.FindOrBuild(std::move(source), meter));
  RETURN_IF_ERROR(store_.Cache(run.model));
  const auto convert =
      [done = std::move(call.done)](absl::StatusOr<v1::RunResponse> ran) {
        if (!ran.ok()) {
          done(ran.status());
          return;
        }
        v1::ConvResponse response;
        response.set_model_id(ran->model_id());
        response.mutable_output()->Swap(ran->mutable_outputs(0));
        response.mutable_report()->Swap(ran->mutable_report());
        done(std::move(response));
      };
  return StartRun(data, std::move(run),
                  {.cancelled = std::move(call.cancelled), .done = convert});
}

absl::Status RunHandlers::Explain(const v1::ExplainRequest& request,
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
    ASSIGN_OR_RETURN(signature, Infer(graph, names, request.inputs(),
                                      limits_.max_batch_size));
  } else {
    ASSIGN_OR_RETURN(const NamedModel named, store_.Resolve(request.model()));
    QueuedRun run{.model = named.model};
    names = run.model->graph_proto();
    ASSIGN_OR_RETURN(run.signature,
                     Infer(run.model->model->graph, names, request.inputs(),
                           limits_.max_batch_size));
    if (named.interface) RETURN_IF_ERROR(LimitBatch(*named.interface, run));
    if (run.max_batch_requests < 2) {
      response.set_not_batched_reason(
          "the model's max_batch_size leaves no room for two such requests");
    }
    signature = run.signature;
    response.set_model_id(run.model->id());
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

absl::Status RunHandlers::Convert(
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
