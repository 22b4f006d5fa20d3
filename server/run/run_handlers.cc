#include "server/run/run_handlers.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "common/status_macros.h"
#include "server/base/seconds.h"
#include "server/run/counted_call.h"
#include "server/run/model_handlers.h"
#include "server/run/run_inputs.h"

namespace convd {
namespace {

// A longer copy outlasts the spin of an engine that is woken for it.
constexpr int64_t kWakingBytes = 4 << 20;
// For smaller outputs, a copy in a local reply costs less than a mapping.
constexpr int64_t kSharedOutputBytes = 16 << 10;

// Gives `run` its model and its signature, which takes the descriptors.
absl::StatusOr<RunInputs> Resolve(const v1::RunRequest& request,
                                  const NamedModel& named,
                                  SignatureCache& signatures, QueuedRun& run) {
  run.model = named.model;
  run.statistics = named.statistics;
  ASSIGN_OR_RETURN(RunInputs inputs,
                   ReadInputs(run.model->graph_proto(), request.inputs()));
  ASSIGN_OR_RETURN(run.signature, signatures.Infer(*run.model->model,
                                                   std::move(inputs.descs)));
  if (named.interface) {
    run.samples = CountSamples(*named.interface, *run.signature);
    ASSIGN_OR_RETURN(run.max_batch_requests,
                     BatchLimit(*named.interface, *run.signature));
  }
  return inputs;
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

}  // namespace

RunHandlers::RunHandlers(const Limits& limits, ModelStore& store,
                         Engines& engines, Admission& admission, Post post)
    : limits_(limits),
      store_(store),
      engines_(engines),
      admission_(admission),
      signatures_(limits.max_batch_size),
      regions_(limits.pinned_bytes),
      staging_(NewStaging()),
      batcher_(engines, regions_, std::move(post)) {
  // Faulting and pinning are slow, so the first request should find them done.
  for (const auto& spare : regions_.MakeSpares()) engines_.Lend(spare);
}

Staging RunHandlers::NewStaging(int64_t shared_bytes) {
  return {regions_, std::min(shared_bytes, limits_.pinned_bytes /
                                               Limits().max_queue_requests)};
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
  SubmitToBatcher(std::move(run), std::move(call));
  return absl::OkStatus();
}

void RunHandlers::SubmitToBatcher(QueuedRun run, Call<v1::RunResponse> call) {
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
  ASSIGN_OR_RETURN(const RunInputs inputs,
                   Resolve(request, named, signatures_, run));
  RETURN_IF_ERROR(CheckDataLengths(inputs.data, *run.signature));
  RETURN_IF_ERROR(AdmitRun(run.model->id(), run));
  return StartRun(inputs.data, std::move(run), std::move(call));
}

absl::Status RunHandlers::RunStaged(ModelPtr model,
                                    std::vector<TensorDesc> descs,
                                    std::vector<Staged> inputs,
                                    Admission::Ticket ticket,
                                    Call<v1::RunResponse> call) {
  QueuedRun run{.model = std::move(model),
                .inputs = std::move(inputs),
                .ticket = std::move(ticket)};
  ASSIGN_OR_RETURN(run.signature,
                   signatures_.Infer(*run.model->model, std::move(descs)));
  RETURN_IF_ERROR(AdmitRun(run.model->id(), run));
  SubmitToBatcher(std::move(run), std::move(call));
  return absl::OkStatus();
}

absl::StatusOr<RunInputs> RunHandlers::ResolveLocal(
    const v1::RunRequest& request, const NamedModel& named,
    const LocalTensors& tensors, QueuedRun& run) {
  ASSIGN_OR_RETURN(RunInputs inputs, Resolve(request, named, signatures_, run));
  RETURN_IF_ERROR(CheckInputBytes(*run.signature));
  if (tensors.region) {
    ASSIGN_OR_RETURN(run.inputs, LocateInputs(inputs, *run.signature,
                                              tensors.region, tensors.offsets));
  } else {
    RETURN_IF_ERROR(CheckDataLengths(inputs.data, *run.signature));
  }
  return inputs;
}

std::unique_ptr<FirstHalf> RunHandlers::StartFirstHalf(
    const v1::RunRequest& request, const LocalTensors& tensors) {
  const absl::StatusOr<NamedModel> named = store_.Resolve(request.model());
  QueuedRun run{.options = request.options()};
  if (!named.ok() || !ResolveLocal(request, *named, tensors, run).ok() ||
      !run.signature->half || !AdmitRun(run.model->id(), run).ok()) {
    return nullptr;
  }
  auto half = std::make_unique<FirstHalf>(run);
  Call<v1::RunResponse> call = half->CutToFirst(run);
  SubmitToBatcher(std::move(run), std::move(call));
  return half;
}

absl::Status RunHandlers::RunLocal(const v1::RunRequest& request,
                                   const LocalTensors& tensors,
                                   Call<v1::RunResponse> call) {
  ASSIGN_OR_RETURN(const NamedModel named, store_.Resolve(request.model()));
  return Counted(
      named.statistics, std::move(call), [&](auto counted) -> absl::Status {
        QueuedRun run{.options = request.options()};
        ASSIGN_OR_RETURN(const RunInputs inputs,
                         ResolveLocal(request, named, tensors, run));
        FirstHalf* const first = tensors.first_half.get();
        const bool in_halves = tensors.region && first && first->IsOf(run);
        if (in_halves) run.ticket = first->ticket();
        RETURN_IF_ERROR(AdmitRun(run.model->id(), run));
        tensors.outputs->wanted =
            BytesOf(run.signature->outputs) > kSharedOutputBytes;
        if (in_halves) {
          counted = first->CutToSecond(run, std::move(counted));
        } else if (tensors.outputs->wanted) {
          run.own_outputs = tensors.outputs;
        }
        if (!tensors.region) {
          return StartRun(inputs.data, std::move(run), std::move(counted));
        }
        RETURN_IF_ERROR(WakeEngine(run));
        SubmitToBatcher(std::move(run), std::move(counted));
        return absl::OkStatus();
      });
}

absl::StatusOr<RunUpload> RunHandlers::BeginRun(const v1::RunRequest& head) {
  ASSIGN_OR_RETURN(const NamedModel named, store_.Resolve(head.model()));
  return CountedIfRefused(named.statistics, [&]() -> absl::StatusOr<RunUpload> {
    QueuedRun run{.options = head.options()};
    ASSIGN_OR_RETURN(RunInputs inputs, Resolve(head, named, signatures_, run));
    RETURN_IF_ERROR(CheckInputBytes(*run.signature));
    RETURN_IF_ERROR(AdmitRun(run.model->id(), run));
    ExtentPlanner extents;
    for (const TensorDesc& desc : run.signature->inputs) {
      run.inputs.push_back({.extent = extents.Add(desc.bytes())});
    }
    ASSIGN_OR_RETURN(const auto region,
                     regions_.Acquire(extents.total_bytes()));
    for (Staged& input : run.inputs) input.region = region;
    RunUpload upload(std::move(run), std::move(inputs.places));
    for (int index = 0; index < head.inputs_size(); ++index) {
      RETURN_IF_ERROR(upload.Append(index, head.inputs(index).data()));
    }
    return upload;
  });
}

void RunHandlers::FinishRun(QueuedRun run, Call<v1::RunResponse> call) {
  const auto statistics = run.statistics;
  Counted(statistics, std::move(call), [&](Call<v1::RunResponse> counted) {
    SubmitToBatcher(std::move(run), std::move(counted));
    return absl::OkStatus();
  }).IgnoreError();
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
  ASSIGN_OR_RETURN(run.signature,
                   InferSignature(draft.graph(), draft.graph_proto(), inputs,
                                  limits_.max_batch_size));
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

}  // namespace convd
