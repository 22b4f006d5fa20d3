#include "server/local/local_connection.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "common/invalid.h"
#include "common/status_macros.h"
#include "graph/proto/tensors.h"
#include "ipc/unix_socket.h"
#include "server/base/seconds.h"
#include "server/run/outcome.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

// As many as the calls that a gRPC connection may carry.
constexpr size_t kMostOpenRequests = 1024;
// What clients ask for, to hold several small inputs.
constexpr int64_t kUsualRegion = 8 << 20;
// Leaves room in a packet for the reply's other fields.
constexpr size_t kLargestOutcome = kLargestPacket / 2;

void SetTimeout(int socket, int option, std::chrono::milliseconds timeout) {
  const timeval time = absl::ToTimeval(absl::FromChrono(timeout));
  setsockopt(socket, SOL_SOCKET, option, &time, sizeof time);
}

// Moves the data of `response`'s outputs to a region of the client's own.
absl::Status CopyOutputs(v1::RunResponse& response, OwnOutputs& outputs) {
  ExtentPlanner extents;
  std::vector<Staged> placed;
  for (const v1::Tensor& output : response.outputs()) {
    placed.push_back({.extent = extents.Add(output.data().size())});
  }
  ASSIGN_OR_RETURN(const auto region,
                   outputs.pool.Acquire(extents.total_bytes()));
  for (int index = 0; index < response.outputs_size(); ++index) {
    placed[index].region = region;
    region->memory()->Write(placed[index].extent,
                            response.outputs(index).data());
    response.mutable_outputs(index)->clear_data();
  }
  outputs.placed = std::move(placed);
  return absl::OkStatus();
}

// Otherwise a tensor with too little data would run on whatever follows it.
absl::Status CheckLengths(const v1::LocalRequest& request) {
  const auto& inputs = request.run().inputs();
  if (request.lengths_size() != inputs.size()) {
    return Invalid("lengths has ", request.lengths_size(),
                   " numbers, but inputs has ", inputs.size(), " tensors");
  }
  for (int index = 0; index < inputs.size(); ++index) {
    const std::string field =
        inputs.size() == 1 ? "input" : absl::StrCat("inputs[", index, "]");
    ASSIGN_OR_RETURN(const TensorDesc desc, FromProto(inputs[index], field));
    if (request.lengths(index) != desc.bytes()) {
      return Invalid(field, ".data has ", request.lengths(index),
                     " bytes, but its type and shape ", ToString(desc.shape),
                     " need ", desc.bytes());
    }
  }
  return absl::OkStatus();
}

// Tuning needs a check of the token, and a report may not fit in a packet.
bool NeedsGrpc(const v1::RunRequest& run) {
  return run.options().tune() || run.options().profile();
}

v1::LocalReply Resend() {
  v1::LocalReply reply;
  reply.mutable_outcome()->set_resend(true);
  return reply;
}

}  // namespace

LocalConnection::LocalConnection(FileDescriptor socket, Handlers& handlers,
                                 const std::string& owner)
    : socket_(std::move(socket)),
      handlers_(handlers),
      regions_(handlers.limits(), handlers.admission(), owner),
      writer_(socket_.get()) {}

void LocalConnection::Serve(std::chrono::milliseconds idle_time) {
  SetTimeout(socket_.get(), SO_RCVTIMEO, idle_time);
  SetTimeout(socket_.get(), SO_SNDTIMEO, idle_time);
  std::string bytes(kLargestPacket, '\0');
  v1::ClientPacket packet;
  while (true) {
    // With MSG_TRUNC, a packet that is too long gives its whole length.
    const ssize_t size = TEMP_FAILURE_RETRY(
        recv(socket_.get(), bytes.data(), bytes.size(), MSG_TRUNC));
    if (size < 0 && errno == EAGAIN && HasOpenRequests()) continue;
    if (size <= 0) break;
    if (size > std::ssize(bytes) ||
        !packet.ParseFromString(std::string_view(bytes).substr(0, size)) ||
        !std::ranges::all_of(packet.requests(), [this](const auto& request) {
          return Handle(request);
        })) {
      spdlog::debug("a local client broke the protocol");
      Abort();
      break;
    }
  }
  first_half_.reset();
  if (!leaving_) Abort();
  writer_.AwaitAtMost(0);
  shutdown(socket_.get(), SHUT_RDWR);
}

void LocalConnection::Leave() {
  leaving_ = true;
  // Serve gets the packets that have arrived, and then the end of the stream.
  shutdown(socket_.get(), SHUT_RD);
}

void LocalConnection::Abort() {
  leaving_ = true;
  shutdown(socket_.get(), SHUT_RDWR);
  CancelAll();
}

bool LocalConnection::Handle(const v1::LocalRequest& request) {
  const uint64_t id = request.id();
  if (request.has_cancel()) {
    Cancel(id);
    return true;
  }
  if (request.has_release()) {
    regions_.Release(id, request.release().retire());
    return true;
  }
  if (request.has_run() && request.half_copied()) {
    StartFirstHalf(request);
    return true;
  }
  if (request.kind_case() == v1::LocalRequest::KIND_NOT_SET) return false;
  std::shared_ptr<Event> cancelled = Open(id);
  if (!cancelled) return false;
  if (request.has_run()) {
    Run(request, std::move(cancelled));
  } else if (request.has_allocate_bytes()) {
    Allocate(id, request.allocate_bytes());
  } else {
    // A client pings as it starts to copy large inputs, so a run may follow.
    if (const auto engine = handlers_.engines().Pick("");
        engine.ok() && handlers_.engines().spin()) {
      (*engine)->Wake();
    }
    Reply(id, {});
  }
  return true;
}

std::shared_ptr<Event> LocalConnection::Open(uint64_t id) {
  writer_.AwaitAtMost(kMostOpenRequests);
  const MutexLock lock(mutex_);
  // A request holds its region before it is closed, so no id slips between.
  if (id == 0 || open_.contains(id) || regions_.Holds(id)) return nullptr;
  writer_.Expect();
  return open_[id] = std::make_shared<Event>();
}

void LocalConnection::Reply(uint64_t id, v1::LocalReply reply,
                            const RegionPool::Region& region) {
  reply.set_id(id);
  if (region) reply.set_region_bytes(region->bytes());
  {
    const MutexLock lock(mutex_);
    open_.erase(id);
  }
  // The last use of `this`: Serve may return as soon as the reply is written.
  writer_.Send(std::move(reply), region ? region->memory() : nullptr);
}

void LocalConnection::Cancel(uint64_t id) {
  MutexLock lock(mutex_);
  const auto found = open_.find(id);
  if (found == open_.end()) return;
  const std::shared_ptr<Event> cancelled = found->second;
  lock.unlock();  // A cancelled run may call back at once.
  cancelled->Fire();
}

void LocalConnection::CancelAll() {
  MutexLock lock(mutex_);
  const auto open = open_;
  lock.unlock();
  for (const auto& [id, cancelled] : open) cancelled->Fire();
}

bool LocalConnection::HasOpenRequests() const {
  const MutexLock lock(mutex_);
  return !open_.empty();
}

void LocalConnection::Allocate(uint64_t id, int64_t bytes) {
  // A run that needs so much is refused, and the client would copy in vain.
  if (bytes > std::max(handlers_.limits().max_message_bytes, kUsualRegion)) {
    return Reply(id, {});
  }
  const absl::StatusOr<RegionPool::Region> made = regions_.MakeForInputs(bytes);
  if (!made.ok()) {
    spdlog::debug("a local client gets no region: {}", made.status().message());
    return Reply(id, {});
  }
  // Pinning may undo a write, so it must end before the client gets the region.
  handlers_.engines().Lend(*made, [this, id, region = *made] {
    region->HandToClient();
    regions_.HoldInputs(id, region);
    Reply(id, {}, region);
  });
}

absl::StatusOr<LocalTensors> LocalConnection::TensorsOf(
    const v1::LocalRequest& request) const {
  LocalTensors tensors{.offsets = request.offsets()};
  if (request.region() == 0) return tensors;
  tensors.region = regions_.FindInputs(request.region());
  if (!tensors.region) {
    return Invalid("region is ", request.region(),
                   ", which this connection does not hold");
  }
  RETURN_IF_ERROR(CheckLengths(request));
  return tensors;
}

void LocalConnection::StartFirstHalf(const v1::LocalRequest& request) {
  announced_ = request.id();
  first_half_.reset();
  const absl::StatusOr<LocalTensors> tensors = TensorsOf(request);
  if (!leaving_ && !NeedsGrpc(request.run()) && tensors.ok() && tensors->region)
    first_half_ = handlers_.runs().StartFirstHalf(request.run(), *tensors);
}

void LocalConnection::Run(const v1::LocalRequest& request,
                          std::shared_ptr<Event> cancelled) {
  const uint64_t id = request.id();
  if (leaving_ || NeedsGrpc(request.run())) return Reply(id, Resend());
  const auto outputs = std::make_shared<OwnOutputs>(regions_.outputs());
  const auto done = [this, id, outputs,
                     start = std::chrono::steady_clock::now()](
                        absl::StatusOr<v1::RunResponse> result) {
    FinishRun(id, start, *outputs, std::move(result));
  };
  const absl::Status status =
      StartRun(request, outputs, {std::move(cancelled), done});
  // The client's gRPC path knows how to upload a model again.
  if (absl::IsNotFound(status)) return Reply(id, Resend());
  if (!status.ok()) done(status);
}

absl::Status LocalConnection::StartRun(const v1::LocalRequest& request,
                                       std::shared_ptr<OwnOutputs> outputs,
                                       Call<v1::RunResponse> call) {
  ASSIGN_OR_RETURN(LocalTensors tensors, TensorsOf(request));
  tensors.outputs = std::move(outputs);
  if (request.id() == announced_) tensors.first_half = std::move(first_half_);
  RETURN_IF_ERROR(
      handlers_.runs().RunLocal(request.run(), tensors, std::move(call)));
  // A new engine copies from this region slowly. The client's next connection
  // will have regions that the engine has pinned.
  if (tensors.region && tensors.region->is_unpinned()) Leave();
  return absl::OkStatus();
}

void LocalConnection::FinishRun(uint64_t id,
                                std::chrono::steady_clock::time_point start,
                                OwnOutputs& outputs,
                                absl::StatusOr<v1::RunResponse> result) {
  if (result.ok()) {
    result->clear_report();
    const bool has_place = !outputs.wanted || !outputs.placed.empty() ||
                           CopyOutputs(*result, outputs).ok();
    if (!has_place || result->ByteSizeLong() > kLargestOutcome) {
      return Reply(id, Resend());
    }
  }
  RecordOutcome("Run", result.status(), SecondsSince(start));
  v1::LocalReply reply;
  *reply.mutable_outcome() = ToOutcome(std::move(result));
  const std::vector<Staged> placed = std::move(outputs.placed);
  if (placed.empty()) return Reply(id, std::move(reply));
  for (const Staged& output : placed) {
    reply.add_offsets(output.extent.offset());
    reply.add_lengths(output.extent.length());
  }
  reply.set_copy(!regions_.HoldOutputs(id, placed[0].region));
  Reply(id, std::move(reply), placed[0].region);
}

}  // namespace convd
