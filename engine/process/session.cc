#include "engine/process/session.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "common/status_macros.h"
#include "engine/device/device.h"
#include "engine/device/discovery.h"
#include "engine/process/compiler_pool.h"
#include "engine/process/replies.h"
#include "graph/proto/reader.h"
#include "graph/proto/tensors.h"
#include "ipc/model_manifest.h"
#include "ipc/spawn.h"
#include "spdlog/spdlog.h"

namespace convd {

using ipc::v1::Request;

void Session::Serve() {
  while (true) {
    Request request;
    FileDescriptor attachment;
    if (!channel_.Receive(request, &attachment)) return;
    if (const absl::Status status = Handle(request, attachment); !status.ok()) {
      Reply(request.id(), ToReply(status));
    }
  }
}

absl::Status Session::Handle(const Request& request,
                             const FileDescriptor& attachment) {
  switch (request.kind_case()) {
    case Request::kOpen:
      return Open(request.id(), request.open());
    case Request::kWarm:
      return Warm(request);
    case Request::kRun:
      return Run(request);
    case Request::kExplain:
      return Explain(request.id(), request.explain());
    case Request::kPermute:
      return Permute(request);
    case Request::kDescribe:
      Reply(request.id(), ToReply(engine_->device_info()));
      break;
    case Request::kPing:
      Reply(request.id(), ToReply(engine_->stalls()));
      break;
    case Request::kLend:
      borrowed_.emplace(request.lend().handle(),
                        Borrow(request.lend(), attachment));
      break;
    case Request::kRelease:
      Release(request.release());
      break;
    case Request::kCancel:
      Cancel(request.cancel());
      break;
    case Request::KIND_NOT_SET:
      if (request.id() != 0) {
        return absl::UnimplementedError(
            "convd and convd-engine are of different builds");
      }
      engine_->Wake();
      channel_.Send(ipc::v1::Reply());
      channel_.Spin();
      break;
  }
  return absl::OkStatus();
}

absl::Status Session::Open(uint64_t id, const ipc::v1::Open& open) {
  std::vector<std::string> environment = Environment();
  ASSIGN_OR_RETURN(std::shared_ptr<Device> device, OpenDevice(open.device()));
  const DeviceInfo info = device->info();
  int64_t memory_bytes = open.device_memory_bytes();
  if (memory_bytes == 0 && !info.is_gpu) {
    memory_bytes =
        std::min<int64_t>(open.host_memory_bytes(), info.memory_bytes);
  }
  const auto compilers = std::make_shared<CompilerPool>(
      info, std::move(environment),
      open.has_compiler_processes()
          ? open.compiler_processes()
          : CompilerPool::DefaultLimit(
                info, memory_bytes > 0 ? memory_bytes : info.memory_bytes));
  engine_ = Engine::Create(std::move(device),
                           {.cache_dir = open.cache_dir(),
                            .weight_cache_bytes = open.weight_cache_bytes(),
                            .idle_tuning = open.idle_tuning(),
                            .memory_bytes = memory_bytes,
                            .disk_cache_bytes = open.disk_cache_bytes(),
                            .compile_elsewhere = std::bind_front(
                                &CompilerPool::Compile, compilers)});
  RETURN_IF_ERROR(engine_->CheckDevice());
  ipc::v1::Reply reply = ToReply(info);
  if (open.device() == "auto" && info.is_gpu) {
    if (const auto advice = OpenClAdvice({&info, 1}))
      spdlog::info("{}", *advice);
    for (const std::string& gpu : PhysicalGpus()) {
      if (gpu != info.id) reply.add_other_gpus(gpu);
    }
  }
  Reply(id, std::move(reply));
  return absl::OkStatus();
}

absl::Status Session::Warm(const Request& request) {
  ASSIGN_OR_RETURN(const Borrowed* model, Find(request.model()));
  engine_->Warm(model->model,
                [this, id = request.id()](const absl::Status& status) {
                  Reply(id, ToReply(status));
                });
  return absl::OkStatus();
}

absl::Status Session::Run(const Request& request) {
  ASSIGN_OR_RETURN(const Borrowed* model, Find(request.model()));
  ASSIGN_OR_RETURN(const Borrowed* region, Find(request.region()));
  const auto cancelled = std::make_shared<std::atomic<bool>>(false);
  const bool profile = request.run().options().profile();
  RunRequest run{.model = model->model,
                 .cancelled = cancelled,
                 .tune = request.run().options().tune(),
                 .profile = profile};
  for (const ipc::v1::Input& input : request.run().inputs()) {
    ASSIGN_OR_RETURN(TensorDesc desc, FromProto(input.desc(), "input"));
    InputTensor& tensor = run.inputs.emplace_back(std::move(desc));
    for (const ipc::v1::Piece& piece : input.pieces()) {
      ASSIGN_OR_RETURN(const Borrowed* source, Find(piece.region()));
      tensor.pieces.emplace_back(source->memory->At(piece.extent()));
    }
  }
  for (const ipc::v1::Extent& output : request.run().outputs()) {
    run.outputs.push_back(region->memory->At(output));
  }
  {
    const MutexLock lock(mutex_);
    cancel_flags_.emplace(request.id(), cancelled);
  }
  engine_->Run(std::move(run), [this, id = request.id(), profile](
                                   const absl::StatusOr<RunResult>& result) {
    {
      const MutexLock lock(mutex_);
      cancel_flags_.erase(id);
    }
    Reply(id, result.ok() ? ToReply(*result, engine_->device_info(), profile)
                          : ToReply(result.status()));
  });
  return absl::OkStatus();
}

absl::Status Session::Explain(uint64_t id, const ipc::v1::Explain& explain) {
  ASSIGN_OR_RETURN(Graph graph, ReadGraph(explain.graph()));
  std::vector<TensorDesc> inputs;
  for (const v1::Tensor& input : explain.inputs()) {
    ASSIGN_OR_RETURN(inputs.emplace_back(), FromProto(input, "input"));
  }
  engine_->Explain(std::make_shared<Graph>(std::move(graph)), std::move(inputs),
                   [this, id](const absl::StatusOr<Explanation>& result) {
                     Reply(id, result.ok()
                                   ? ToReply(*result, engine_->device_info())
                                   : ToReply(result.status()));
                   });
  return absl::OkStatus();
}

absl::Status Session::Permute(const Request& request) {
  ASSIGN_OR_RETURN(const Borrowed* region, Find(request.region()));
  const ipc::v1::Permute& permute = request.permute();
  ASSIGN_OR_RETURN(const Layout from, FromProto(permute.from(), "from"));
  engine_->Permute({.element_bytes = permute.element_bytes(),
                    .rows = permute.rows(),
                    .channels = permute.channels(),
                    .positions = permute.positions(),
                    .from = from,
                    .input = region->memory->At(permute.input()),
                    .output = region->memory->At(permute.output())},
                   [this, id = request.id()](const absl::Status& status) {
                     Reply(id, ToReply(status));
                   });
  return absl::OkStatus();
}

absl::StatusOr<Session::Borrowed> Session::Borrow(const ipc::v1::Lend& lend,
                                                  const FileDescriptor& fd) {
  Borrowed borrowed;
  ASSIGN_OR_RETURN(borrowed.memory, SharedMemory::Map(fd));
  if (lend.has_model()) {
    ASSIGN_OR_RETURN(borrowed.model,
                     AssembleModel(lend.model(), borrowed.memory));
  } else if (lend.unpinned()) {
    return borrowed;
  } else if (auto pin = engine_->Pin(borrowed.memory->bytes()); pin.ok()) {
    borrowed.pin = *std::move(pin);
  } else {
    spdlog::warn("copies will be slower, for want of pinned memory: {}",
                 pin.status().message());
  }
  return borrowed;
}

absl::StatusOr<const Session::Borrowed*> Session::Find(uint64_t handle) const {
  const absl::StatusOr<Borrowed>& borrowed = borrowed_.at(handle);
  if (!borrowed.ok()) return borrowed.status();
  return &*borrowed;
}

void Session::Release(uint64_t handle) {
  const auto released = borrowed_.extract(handle);
  if (released && released.mapped().ok() && released.mapped()->model) {
    engine_->Forget(*released.mapped()->model);
  }
}

void Session::Cancel(uint64_t id) {
  const MutexLock lock(mutex_);
  if (const auto flag = cancel_flags_.find(id); flag != cancel_flags_.end()) {
    *flag->second = true;
  }
}

void Session::Reply(uint64_t id, ipc::v1::Reply reply) {
  reply.set_id(id);
  if (engine_) *reply.mutable_counters() = ToProto(engine_->counters());
  channel_.Send(reply);
}

}  // namespace convd
