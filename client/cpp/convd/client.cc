#include "convd/client.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <future>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/mutex.h"
#include "common/status_macros.h"
#include "convd/connection.h"
#include "convd/local_link.h"

namespace convd::client {

// What the copies of a Model share. Thread-safe.
struct ModelState {
  v1::ModelRef Ref() const {
    const MutexLock lock(mutex);
    return ref;
  }

  // Makes a call, and again after fresh uploads if the model has gone.
  template <typename Response, typename Request>
  absl::StatusOr<Response> Call(std::string_view method, Request& request,
                                absl::Time deadline) {
    // A busy server may evict a model again between its upload and its use.
    constexpr int kMostMisses = 8;
    for (int misses = 1;; ++misses) {
      *request.mutable_model() = Ref();
      Response response;
      absl::Status status =
          connection->Call(method, request, response, deadline);
      if (status.ok()) return response;
      if (!WasLost(status) || misses > kMostMisses) return status;
      // Replicas take calls in turn: single uploads could always reach one
      // replica and the runs another.
      for (int upload = 0; upload < misses; ++upload) {
        ASSIGN_OR_RETURN(const std::string id, UploadAgain(deadline));
        const MutexLock lock(mutex);
        ref.set_id(id);
      }
    }
  }

  absl::StatusOr<std::string> UploadAgain(absl::Time deadline) const {
    if (convolution) {
      v1::ConvolveResponse plan;
      RETURN_IF_ERROR(
          connection->Call("Convolve", *convolution, plan, deadline));
      return plan.model_id();
    }
    ASSIGN_OR_RETURN(const v1::Model model,
                     connection->Upload(*source, chunks, deadline));
    return model.id();
  }

  bool WasLost(const absl::Status& status) const {
    return absl::IsNotFound(status) && (source || convolution);
  }

  const std::shared_ptr<Connection> connection;
  const v1::Model info;
  v1::ModelRef ref ABSL_GUARDED_BY(mutex);
  // The upload, if this client made it.
  const std::optional<v1::CreateModelRequest> source;
  const absl::Cord chunks;
  const std::optional<v1::ConvolveRequest> convolution;  // In their place.
  mutable Mutex mutex;
};

// The first attempt goes through the local connection or by gRPC. Any further
// one is a blocking gRPC call, in Wait.
struct PendingRun::State {
  State(std::shared_ptr<ModelState> model_state, Tensors inputs)
      : model(std::move(model_state)), deadline(model->connection->Deadline()) {
    *request.mutable_model() = model->Ref();
    request.mutable_inputs()->Add(std::make_move_iterator(inputs.begin()),
                                  std::make_move_iterator(inputs.end()));
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (local && local->outcome.valid()) link->Cancel(local->id);
  }

  void StartLocally() {
    link = model->connection->Link(deadline);
    if (link) local = link->Start(request, deadline);
  }

  // Nothing, if the first attempt was not made or gave no answer.
  std::optional<absl::StatusOr<v1::RunResponse>> AwaitFirstAttempt() {
    if (remote) {
      const absl::Status& status = remote->status.get();
      if (!status.ok()) return status;
      return std::move(remote->response);
    }
    if (!local) return std::nullopt;
    if (deadline != absl::InfiniteFuture() &&
        local->outcome.wait_until(absl::ToChronoTime(deadline)) ==
            std::future_status::timeout) {
      return absl::DeadlineExceededError("Deadline Exceeded");
    }
    v1::RunOutcome outcome = local->outcome.get();
    if (outcome.has_error()) return ToStatus(outcome.error());
    if (outcome.has_response()) return std::move(*outcome.mutable_response());
    return std::nullopt;
  }

  absl::StatusOr<Tensors> Finish() {
    auto result = AwaitFirstAttempt();
    if (!result || model->WasLost(result->status()) ||
        model->connection->WouldRetry(result->status())) {
      result = model->Call<v1::RunResponse>("Run", request, deadline);
    }
    RETURN_IF_ERROR(result->status());
    auto& outputs = *(*result)->mutable_outputs();
    return Tensors(std::make_move_iterator(outputs.begin()),
                   std::make_move_iterator(outputs.end()));
  }

  const std::shared_ptr<ModelState> model;
  const absl::Time deadline;
  v1::RunRequest request;
  std::shared_ptr<LocalLink> link;
  std::optional<LocalLink::Started> local;
  std::unique_ptr<AsyncRun> remote;  // Last, since it refers to `request`.
};

namespace {

absl::StatusOr<Tensor> OnlyOutput(absl::StatusOr<Tensors> outputs) {
  RETURN_IF_ERROR(outputs.status());
  if (outputs->size() == 1) return std::move(outputs->front());
  return absl::InvalidArgumentError(absl::StrCat(
      "the model has ", outputs->size(), " outputs: run it on Tensors"));
}

v1::ModelRef RefByName(const std::string& name) {
  v1::ModelRef ref;
  ref.set_name(name);
  return ref;
}

v1::ModelRef RefById(const std::string& id) {
  v1::ModelRef ref;
  ref.set_id(id);
  return ref;
}

template <typename Response>
absl::StatusOr<Response> CallServer(Connection& connection,
                                    std::string_view method,
                                    const Connection::Message& request) {
  Response response;
  RETURN_IF_ERROR(
      connection.Call(method, request, response, connection.Deadline()));
  return response;
}

}  // namespace

PendingRun::PendingRun(std::unique_ptr<State> state)
    : state_(std::move(state)) {}
PendingRun::PendingRun(PendingRun&&) noexcept = default;
PendingRun& PendingRun::operator=(PendingRun&&) noexcept = default;
PendingRun::~PendingRun() = default;

bool PendingRun::IsAnswered() const {
  const auto is_ready = [](const auto& future) {
    return future.wait_for(std::chrono::seconds(0)) ==
           std::future_status::ready;
  };
  if (state_->remote) return is_ready(state_->remote->status);
  return !state_->local || is_ready(state_->local->outcome);
}

absl::StatusOr<Tensors> PendingRun::Wait() && {
  return std::exchange(state_, nullptr)->Finish();
}

Model::Model(std::shared_ptr<ModelState> state) : state_(std::move(state)) {}

const v1::Model& Model::info() const { return state_->info; }

absl::StatusOr<Tensor> Model::Run(Tensor input) const {
  return OnlyOutput(Run(Tensors{std::move(input)}));
}

absl::StatusOr<Tensors> Model::Run(Tensors inputs) const {
  PendingRun::State run(state_, std::move(inputs));
  run.StartLocally();
  return run.Finish();
}

absl::StatusOr<v1::RunResponse> Model::Run(
    Tensors inputs, const v1::RunOptions& options) const {
  PendingRun::State run(state_, std::move(inputs));
  *run.request.mutable_options() = options;
  return state_->Call<v1::RunResponse>("Run", run.request, run.deadline);
}

PendingRun Model::Start(Tensors inputs) const {
  auto run = std::make_unique<PendingRun::State>(state_, std::move(inputs));
  run->StartLocally();
  // If that cannot start either, Wait meets the same error.
  if (!run->local) {
    run->remote = state_->connection->StartRun(run->request, run->deadline)
                      .value_or(nullptr);
  }
  return PendingRun(std::move(run));
}

absl::Status Model::Map(absl::FunctionRef<std::optional<Tensor>()> source,
                        absl::FunctionRef<absl::Status(Tensor)> sink,
                        int window) const {
  if (window < 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("window is ", window, ", but must be at least 1"));
  }
  std::deque<PendingRun> runs;
  for (bool more = true; more || !runs.empty();) {
    if (more && std::ssize(runs) < window &&
        (runs.empty() || !runs.front().IsAnswered())) {
      std::optional<Tensor> input = source();
      more = input.has_value();
      if (more) runs.push_back(Start({*std::move(input)}));
      continue;
    }
    ASSIGN_OR_RETURN(Tensor output, OnlyOutput(std::move(runs.front()).Wait()));
    runs.pop_front();
    RETURN_IF_ERROR(sink(std::move(output)));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::ExplainResponse> Model::Explain(
    Tensors inputs, const std::string& device) const {
  v1::ExplainRequest request;
  request.set_device(device);
  for (Tensor& input : inputs) {
    input.clear_data();
    *request.add_inputs() = std::move(input);
  }
  return state_->Call<v1::ExplainResponse>("Explain", request,
                                           state_->connection->Deadline());
}

Client::Client(std::string address, Options options)
    : connection_(std::make_shared<Connection>(std::move(address),
                                               std::move(options))) {}

absl::StatusOr<Model> Client::CreateLayer(v1::Layer layer,
                                          const std::string& name) const {
  v1::Graph graph;
  graph.add_inputs("input");
  graph.add_outputs("output");
  v1::Node& node = *graph.add_nodes();
  node.add_inputs(graph.inputs(0));
  node.set_output(graph.outputs(0));
  *node.mutable_layer() = std::move(layer);
  return CreateModel(std::move(graph), name);
}

absl::StatusOr<Model> Client::CreateModel(v1::Graph graph,
                                          const std::string& name) const {
  v1::CreateModelRequest source;
  *source.mutable_graph() = std::move(graph);
  return Create(std::move(source), {}, name);
}

absl::StatusOr<Model> Client::LoadOnnx(absl::Cord files, v1::Onnx options,
                                       const std::string& name) const {
  auto bytes = static_cast<int64_t>(files.size());
  for (const auto& file : options.external_files()) bytes -= file.size_bytes();
  options.set_size_bytes(bytes);
  v1::CreateModelRequest source;
  *source.mutable_onnx() = std::move(options);
  return Create(std::move(source), std::move(files), name);
}

absl::StatusOr<Model> Client::Create(v1::CreateModelRequest source,
                                     absl::Cord chunks,
                                     const std::string& name) const {
  source.set_name(name);
  ASSIGN_OR_RETURN(
      const v1::Model info,
      connection_->Upload(source, chunks, connection_->Deadline()));
  source.clear_name();  // A later upload must not replace a newer model.
  return Model(std::shared_ptr<ModelState>(
      new ModelState{connection_, info, RefById(info.id()), std::move(source),
                     std::move(chunks)}));
}

absl::StatusOr<Model> Client::PlanSlabs(const v1::ConvolveRequest& request,
                                        v1::ConvolveResponse& plan) const {
  ASSIGN_OR_RETURN(plan, CallServer<v1::ConvolveResponse>(*connection_,
                                                          "Convolve", request));
  return Model(std::shared_ptr<ModelState>(new ModelState{
      connection_, {}, RefById(plan.model_id()), std::nullopt, {}, request}));
}

absl::StatusOr<Model> Client::GetModel(const std::string& name) const {
  v1::GetModelRequest request;
  *request.mutable_model() = RefByName(name);
  ASSIGN_OR_RETURN(const auto found, CallServer<v1::GetModelResponse>(
                                         *connection_, "GetModel", request));
  return Model(std::shared_ptr<ModelState>(
      new ModelState{connection_, found.model(), request.model()}));
}

Model Client::ById(v1::Model info) const {
  v1::ModelRef ref = RefById(info.id());
  return Model(std::shared_ptr<ModelState>(
      new ModelState{connection_, std::move(info), std::move(ref)}));
}

absl::StatusOr<std::vector<v1::Model>> Client::ListModels() const {
  std::vector<v1::Model> models;
  v1::ListModelsRequest request;
  do {
    ASSIGN_OR_RETURN(const auto page, CallServer<v1::ListModelsResponse>(
                                          *connection_, "ListModels", request));
    std::ranges::copy(page.models(), std::back_inserter(models));
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return models;
}

absl::Status Client::DeleteModel(const std::string& name) const {
  v1::DeleteModelRequest request;
  *request.mutable_model() = RefByName(name);
  return CallServer<v1::DeleteModelResponse>(*connection_, "DeleteModel",
                                             request)
      .status();
}

absl::StatusOr<std::vector<v1::Device>> Client::ListDevices() const {
  ASSIGN_OR_RETURN(const auto listed,
                   CallServer<v1::ListDevicesResponse>(
                       *connection_, "ListDevices", v1::ListDevicesRequest()));
  return std::vector(listed.devices().begin(), listed.devices().end());
}

}  // namespace convd::client
