#include "engine/runtime/stage_runner.h"

#include <algorithm>
#include <array>
#include <utility>

#include "common/quote.h"
#include "engine/device/device.h"
#include "graph/ops/read_size.h"
#include "graph/shapes.h"

namespace convd {
namespace {

constexpr size_t kMostKnownResults = 4096;

}  // namespace

struct StageRunner::StageModel {
  Stage stage;  // Its graph has moved to `model`.
  std::shared_ptr<const Model> model;
};

// A driver downloads sooner to pinned memory, and pins whole pages.
struct StageRunner::SizeBuffer {
  static constexpr size_t kSizesInPage = 512;
  struct alignas(kSizesInPage * sizeof(int64_t)) Page {
    std::array<int64_t, kSizesInPage> sizes;
  };

  std::vector<Page> pages;
  std::shared_ptr<void> pin;
};

// One request, between its stages.
struct StageRunner::Progress {
  const StageModel& current() const { return (*stages)[index]; }

  // Takes in what the current stage gave.
  void Finish(const RunResult& part) {
    const Stage& stage = current().stage;
    for (size_t i = 0; i < stage.sizes.size(); ++i) {
      const auto& [value, op] = stage.sizes[i];
      values[value] = {{DataType::kBool, {op.SizeFor(sizes.get()[i])}}};
    }
    for (size_t i = 0; i < stage.nodes.size(); ++i) {
      std::string& algorithm = result.algorithms[stage.nodes[i]];
      if (algorithm != op::ReadSize::kType) algorithm = part.algorithms[i];
    }
    result.device_seconds += part.device_seconds;
    result.transfer_seconds += part.transfer_seconds;
    Profile& profile = result.profile;
    profile.device_us += part.profile.device_us;
    profile.floor_us += part.profile.floor_us;
    profile.kernels.insert(profile.kernels.end(), part.profile.kernels.begin(),
                           part.profile.kernels.end());
    ++index;
  }

  RunRequest request;
  Done done;
  Stages stages;
  size_t index = 0;
  std::map<int, InputTensor> values;  // By their ids in the whole graph.
  std::shared_ptr<int64_t> sizes;     // The current stage downloads into it.
  RunResult result;
};

StageRunner::Stages StageRunner::StagesOf(const Model& model) {
  const MutexLock lock(mutex_);
  Stages& known = stages_[model.id];
  if (known) return known;
  std::vector<StageModel> stages;
  for (Stage& stage : CutIntoStages(model.graph)) {
    // Its id starts with the model's, so the plan cache forgets them together.
    auto part = std::make_shared<Model>(
        Model{.id = absl::StrCat(model.id, " stage ", stages.size(), " "),
              .graph = std::move(stage.graph),
              .storage = model.storage});
    for (const int node : stage.nodes)
      part->constants.push_back(model.constants[node]);
    stages.push_back({std::move(stage), std::move(part)});
  }
  return known =
             std::make_shared<const std::vector<StageModel>>(std::move(stages));
}

void StageRunner::Forget(const Model& model) {
  const MutexLock lock(mutex_);
  stages_.erase(model.id);
}

absl::StatusOr<std::vector<TensorDesc>> StageRunner::ResultsOf(
    const StageModel& stage, const std::vector<TensorDesc>& inputs) {
  const std::string key = stage.model->id + KeyOf(inputs);
  MutexLock lock(mutex_);
  if (const auto* known = results_.Find(key)) return *known;
  lock.unlock();
  ASSIGN_OR_RETURN(const GraphTypes types,
                   GraphTypes::OfRequest(stage.model->graph, inputs));
  std::vector<TensorDesc> descs = types.Outputs();
  descs.resize(stage.stage.outputs.size());
  for (const auto& [id, value] : stage.stage.measured)
    descs.push_back(types[value].desc());
  lock.lock();
  results_.Put(key, descs);
  results_.ShrinkTo(kMostKnownResults);
  return descs;
}

std::shared_ptr<int64_t> StageRunner::BorrowSizes(size_t count) {
  if (count == 0) return nullptr;
  const size_t pages = count / SizeBuffer::kSizesInPage + 1;
  std::shared_ptr<SizeBuffer> buffer;
  MutexLock lock(mutex_);
  const auto idle = std::ranges::find_if(
      idle_sizes_, [&](const auto& one) { return one->pages.size() >= pages; });
  if (idle != idle_sizes_.end()) {
    buffer = std::move(*idle);
    idle_sizes_.erase(idle);
  }
  lock.unlock();
  if (!buffer) {
    buffer = std::make_shared<SizeBuffer>();
    buffer->pages.resize(pages);
    // If the driver refuses, downloads are only slower.
    buffer->pin = device_.Pin(std::as_writable_bytes(std::span(buffer->pages)))
                      .value_or(nullptr);
  }
  return {buffer->pages[0].sizes.data(), [this, buffer](int64_t* /*sizes*/) {
            const MutexLock lock(mutex_);
            idle_sizes_.push_back(buffer);
          }};
}

absl::StatusOr<RunRequest> StageRunner::NextRequest(Progress& progress) {
  const RunRequest& whole = progress.request;
  const auto& [stage, model] = progress.current();
  RunRequest request{.model = model,
                     .cancelled = whole.cancelled,
                     .tune = whole.tune,
                     .profile = whole.profile,
                     .sized_by_data = progress.index > 0};
  std::vector<TensorDesc> inputs;
  inputs.reserve(stage.inputs.size());
  for (const int id : stage.inputs)
    inputs.push_back(request.inputs.emplace_back(progress.values.at(id)).desc);
  ASSIGN_OR_RETURN(const std::vector<TensorDesc> results,
                   ResultsOf(progress.current(), inputs));
  auto desc = results.begin();
  const std::vector<Value*>& outputs = whole.model->graph.outputs();
  for (const int id : stage.outputs) {
    const InputTensor& value =
        progress.values[id] = {.desc = *desc++, .on_device = new_tensor_()};
    request.device_outputs.push_back(value.on_device);
    std::span<std::byte>& host = request.outputs.emplace_back();
    const auto output = std::ranges::find(outputs, id, &Value::id);
    if (output == outputs.end()) continue;
    const std::span<std::byte> room = whole.outputs[output - outputs.begin()];
    if (value.desc.bytes() > std::ssize(room)) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the output ", Quote((*output)->name), " is ",
          ToString(value.desc.shape), ", which passes the ", room.size(),
          " bytes for an output whose size depends on the data"));
    }
    host = room.first(value.desc.bytes());
  }
  for (const auto& [id, value] : stage.measured)
    progress.values[id] = {*desc++};
  progress.sizes = nullptr;  // So that it can be borrowed again.
  progress.sizes = BorrowSizes(stage.sizes.size());
  for (int64_t& size : std::span(progress.sizes.get(), stage.sizes.size()))
    request.outputs.push_back(std::as_writable_bytes(std::span(&size, 1)));
  return request;
}

void StageRunner::Advance(const std::shared_ptr<Progress>& progress) {
  if (progress->index == progress->stages->size()) {
    for (const Value* output : progress->request.model->graph.outputs()) {
      progress->result.output_shapes.push_back(
          progress->values.at(output->id).desc.shape);
    }
    return progress->done(std::move(progress->result));
  }
  absl::StatusOr<RunRequest> request = NextRequest(*progress);
  if (!request.ok()) return progress->done(request.status());
  run_stage_(*std::move(request),
             [this, progress](const absl::StatusOr<RunResult>& part) {
               if (!part.ok()) return progress->done(part.status());
               progress->Finish(*part);
               Advance(progress);
             });
}

void StageRunner::Run(RunRequest request, Done done) {
  const Model& model = *request.model;
  const auto progress = std::make_shared<Progress>(
      Progress{std::move(request), std::move(done), StagesOf(model)});
  for (size_t i = 0; i < model.graph.inputs().size(); ++i) {
    progress->values[model.graph.inputs()[i]->id] = progress->request.inputs[i];
  }
  for (const Node& node : model.graph.nodes())
    progress->result.algorithms.emplace_back(node.op->name());
  Advance(progress);
}

}  // namespace convd
