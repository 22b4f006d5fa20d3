#include "server/run/batcher.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "graph/proto/tensors.h"
#include "server/base/seconds.h"
#include "server/telemetry/metrics.h"
#include "server/telemetry/model_statistics.h"

namespace convd {
namespace {

using ipc::v1::Reply;
using Clock = std::chrono::steady_clock;

// Limits on the batches in flight, for each engine. One batch of a shape runs
// while the next is uploaded. A third is sent only if it is full, since its
// requests could otherwise join a larger batch.
constexpr int kOpenBatchesOfAShape = 2;
constexpr int kBatchesOfAModel = 6;
// gRPC writes a reply on the thread that finishes the call, so the replies of a
// large batch are spread over several threads.
constexpr size_t kRepliesForAThread = 4;

void Respond(QueuedRun& run, absl::StatusOr<v1::RunResponse> result) {
  // Free the request first: the client's next one needs its place in the queue.
  const Done<v1::RunResponse> done = std::exchange(run, {}).done;
  done(std::move(result));
}

// Extends `input` with `staged`, in its last piece if the two touch.
void Append(const Staged& staged, ipc::v1::Input& input, EngineCall& call) {
  if (!input.pieces().empty()) {
    ipc::v1::Piece& last = *input.mutable_pieces()->rbegin();
    ipc::v1::Extent& extent = *last.mutable_extent();
    if (last.region() == staged.region->handle() &&
        extent.offset() + extent.length() == staged.extent.offset()) {
      return extent.set_length(extent.length() + staged.extent.length());
    }
  }
  ipc::v1::Piece& piece = *input.add_pieces();
  piece.set_region(staged.region->handle());
  *piece.mutable_extent() = staged.extent;
  call.sources.push_back(staged.region);
}

}  // namespace

struct Batcher::Member {
  QueuedRun run;
  std::string queue_key;
  std::string kind;  // Equal for requests that may share a batch.
  Clock::time_point arrived = Clock::now();
  // The rest is guarded by the batcher's `mutex_`, which an annotation here
  // cannot name.
  size_t capacity = 1;  // The largest batch that the request may join.
  bool cancelled = false;
  Batch* batch = nullptr;  // Null unless the request is in flight.
};

struct Batcher::Batch {
  std::vector<MemberPtr> members;
  // Fires once every member is cancelled.
  std::shared_ptr<Event> cancelled = std::make_shared<Event>();
  RegionPool::Region region;
  bool region_is_clients = false;
  std::vector<ipc::v1::Extent> outputs;
};

Batcher::Batcher(CallRouter& engines, RegionPool& regions, Post post)
    : engines_(engines), regions_(regions), post_(std::move(post)) {}

void Batcher::Submit(QueuedRun run) {
  const auto member = std::make_shared<Member>();
  // Tuning takes long, so it has a queue of its own.
  member->queue_key =
      absl::StrCat(run.model->id(), run.options.tune() ? " tuning" : "");
  if (!run.options.tune() && !run.options.profile())
    member->capacity = std::bit_floor<size_t>(
        std::min(run.signature->capacity, run.max_batch_requests));
  member->kind = absl::StrCat(run.signature->key, run.options.device());
  const std::shared_ptr<Event> cancelled = run.cancelled;
  member->run = std::move(run);
  if (cancelled) {
    cancelled->Subscribe([this, weak = std::weak_ptr(member)] {
      if (const MemberPtr alive = weak.lock()) Cancel(alive);
    });
  }
  MutexLock lock(mutex_);
  if (member->cancelled) {
    lock.unlock();
    return Respond(member->run,
                   absl::CancelledError("the request was cancelled"));
  }
  queues_[member->queue_key].waiting.push_back(member);
  const std::vector<BatchPtr> batches = TakeBatches(member->queue_key);
  lock.unlock();
  for (const BatchPtr& batch : batches) Launch(batch);
}

void Batcher::Cancel(const MemberPtr& member) {
  MutexLock lock(mutex_);
  member->cancelled = true;
  if (const Batch* batch = member->batch) {
    if (!std::ranges::all_of(batch->members, &Member::cancelled)) return;
    const std::shared_ptr<Event> cancelled = batch->cancelled;
    lock.unlock();
    return cancelled->Fire();
  }
  // A request waits only behind a batch in flight, so the queue cannot empty.
  const auto queue = queues_.find(member->queue_key);
  if (queue == queues_.end() || queue->second.waiting.remove(member) == 0)
    return;
  lock.unlock();
  Respond(member->run, absl::CancelledError("the request was cancelled"));
}

std::vector<Batcher::BatchPtr> Batcher::TakeBatches(
    const std::string& queue_key) {
  ModelQueue& queue = queues_.at(queue_key);
  std::vector<BatchPtr> batches;
  while (BatchPtr batch = TakeBatch(queue)) batches.push_back(std::move(batch));
  if (queue.running.empty()) queues_.erase(queue_key);
  return batches;
}

Batcher::BatchPtr Batcher::TakeBatch(ModelQueue& queue) const {
  if (std::ssize(queue.running) >= kBatchesOfAModel * engines_.engine_count())
    return nullptr;
  std::vector<const Member*> passed;
  for (const MemberPtr& oldest : queue.waiting) {
    const auto alike = [&first = *oldest](const auto& other) {
      return other->capacity == first.capacity && other->kind == first.kind;
    };
    if (std::ranges::any_of(passed, alike)) continue;
    const size_t count = std::bit_floor(std::min<size_t>(
        std::ranges::count_if(queue.waiting, alike), oldest->capacity));
    int running = 0;
    size_t latest = 0;
    for (const Batch* batch : queue.running) {
      if (!alike(batch->members[0])) continue;
      ++running;
      latest = batch->members.size();
    }
    const bool is_full = count == oldest->capacity;
    const bool engine_is_free = running < engines_.engine_count();
    // A batch may be sent behind one in flight, unless that one is larger: the
    // new batch then has time to grow as large.
    const bool may_follow =
        running < kOpenBatchesOfAShape * engines_.engine_count() &&
        count >= latest;
    if (!is_full && !engine_is_free && !may_follow) {
      passed.push_back(oldest.get());
      continue;
    }
    auto batch = std::make_shared<Batch>();
    for (auto next = queue.waiting.begin(); batch->members.size() < count;) {
      if (alike(*next)) {
        batch->members.emplace_back(*next)->batch = batch.get();
        next = queue.waiting.erase(next);
      } else {
        ++next;
      }
    }
    // In the order of their inputs in memory, so that neighbours upload as one.
    std::ranges::sort(batch->members, {}, [](const MemberPtr& member) {
      const Staged& staged = member->run.inputs[0];
      return std::pair(staged.region->handle(), staged.extent.offset());
    });
    queue.running.push_back(batch.get());
    return batch;
  }
  return nullptr;
}

void Batcher::Launch(const BatchPtr& batch) {
  if (const absl::Status status = Send(batch); !status.ok())
    Finish(batch, status);
}

absl::Status Batcher::Send(const BatchPtr& batch) {
  const QueuedRun& first = batch->members[0]->run;
  const Signature& signature = *first.signature;
  const int64_t count = std::ssize(batch->members);
  EngineCall call{
      .model = first.model,
      .cancelled = batch->cancelled,
      .done =
          [this, batch](absl::StatusOr<Reply> reply) {
            Finish(batch, std::move(reply));
          },
      .fingerprint =
          absl::StrCat(batch->members[0]->queue_key, signature.key, count),
      .operations = signature.operations * static_cast<double>(count)};
  ipc::v1::Run& run = *call.request.mutable_run();
  *run.mutable_options() = first.options;
  for (size_t index = 0;
       const TensorDesc& desc : Joined(signature.inputs, count)) {
    ipc::v1::Input& input = *run.add_inputs();
    *input.mutable_desc() = ToProto(desc);
    for (const MemberPtr& member : batch->members) {
      Append(member->run.inputs[index], input, call);
    }
    ++index;
  }
  ExtentPlanner extents;
  for (const TensorDesc& desc : signature.outputs) {
    *run.add_outputs() =
        batch->outputs.emplace_back(extents.Add(count * desc.bytes()));
  }
  RETURN_IF_ERROR(AcquireRegion(*batch, extents.total_bytes()));
  call.region = batch->region;

  for (const MemberPtr& member : batch->members) {
    const double waited =
        SecondsSince(std::exchange(member->arrived, Clock::now()));
    member->run.queue_seconds += waited;
    metrics::ObserveQueueTime(waited);
  }
  // A copy, since the reply may free `first` before Submit returns.
  const std::string device = first.options.device();
  engines_.Submit(device, std::move(call));
  return absl::OkStatus();
}

absl::Status Batcher::AcquireRegion(Batch& batch, int64_t bytes) {
  const auto pool_of = [](const MemberPtr& member) {
    return member->run.own_outputs ? &member->run.own_outputs->pool : nullptr;
  };
  // A client may read all of its region, which must hold nobody else's outputs.
  RegionPool* own = pool_of(batch.members[0]);
  if (own != nullptr && std::ranges::count(batch.members, own, pool_of) ==
                            std::ssize(batch.members)) {
    batch.region = own->Acquire(bytes).value_or(nullptr);
  }
  batch.region_is_clients = batch.region != nullptr;
  if (!batch.region) {
    ASSIGN_OR_RETURN(batch.region, regions_.Acquire(bytes));
  }
  return absl::OkStatus();
}

void Batcher::HandOutOutputs(Batch& batch) {
  const RegionPool::Region region = std::move(batch.region);
  const RegionPool::Region lent =
      batch.region_is_clients ? nullptr : regions_.LendToReplies(region);
  const int64_t count = std::ssize(batch.members);
  for (int64_t place = 0; place < count; ++place) {
    QueuedRun& run = batch.members[place]->run;
    for (int index = 0; index < run.response.outputs_size(); ++index) {
      ipc::v1::Extent extent = batch.outputs[index];
      extent.set_length(extent.length() / count);
      extent.set_offset(extent.offset() + place * extent.length());
      if (batch.region_is_clients) {
        run.own_outputs->placed.push_back({region, extent});
      } else {
        run.response.mutable_outputs(index)->set_data(
            ReplyData(AsChars(region->memory()->At(extent)), lent));
      }
    }
  }
}

void Batcher::Finish(const BatchPtr& batch, absl::StatusOr<Reply> reply) {
  std::vector<MemberPtr> failed;
  MutexLock lock(mutex_);
  const std::string queue_key = batch->members[0]->queue_key;
  ModelQueue& queue = queues_.at(queue_key);
  std::erase(queue.running, batch.get());
  const auto head = queue.waiting.begin();
  for (const MemberPtr& member : batch->members) {
    member->batch = nullptr;
    if (reply.ok()) continue;
    if (batch->members.size() == 1 || member->cancelled) {
      failed.push_back(member);
    } else {
      // The cause may be another request or the batch's size, so each request
      // is retried alone.
      member->capacity = 1;
      queue.waiting.insert(head, member);
    }
  }
  const std::vector<BatchPtr> next = TakeBatches(queue_key);
  lock.unlock();
  if (reply.ok()) {
    // Launch on the supervisor's thread: under a flood of calls, posted work
    // waits.
    for (const BatchPtr& waiting : next) Launch(waiting);
    return Answer(*batch, *std::move(reply), !next.empty());
  }
  for (const BatchPtr& waiting : next)
    post_([this, waiting] { Launch(waiting); });
  batch->region.reset();
  for (const MemberPtr& member : failed) Respond(member->run, reply.status());
}

void Batcher::Record(const Batch& batch, const Reply& reply) {
  metrics::BatchTimes times{
      .requests = std::ssize(batch.members),
      .transfer_seconds = reply.transfer_seconds(),
      .device_seconds = reply.device_seconds(),
      .compute_seconds =
          std::max(reply.device_seconds() - reply.transfer_seconds(), 0.0)};
  // Names that have the same model share its batches.
  absl::flat_hash_map<ModelStatistics*, int64_t> requests_by_name;
  for (const MemberPtr& member : batch.members) {
    const QueuedRun& run = member->run;
    times.transfer_seconds += run.copy_seconds;
    if (!run.statistics) continue;
    run.statistics->RecordQueueTime(run.queue_seconds);
    ++requests_by_name[run.statistics.get()];
  }
  metrics::ObserveBatch(times);
  for (const auto& [statistics, requests] : requests_by_name) {
    times.requests = requests;
    statistics->RecordBatch(times, requests * batch.members[0]->run.samples);
  }
}

void Batcher::Answer(Batch& batch, Reply reply, bool engine_is_waiting) {
  // A request whose sizes depend on its data is alone in its batch.
  QueuedRun& first = batch.members[0]->run;
  for (int index = 0; index < reply.output_shapes_size(); ++index) {
    const auto& shape = reply.output_shapes(index).shape();
    *first.response.mutable_outputs(index)->mutable_shape() = shape;
    const TensorDesc desc{first.signature->outputs[index].type,
                          {shape.begin(), shape.end()}};
    batch.outputs[index].set_length(desc.bytes());
  }
  Record(batch, reply);
  for (const MemberPtr& member : batch.members) {
    // Free the request's place in the queue now: under a flood of calls, its
    // reply may wait for a thread.
    member->run.inputs.clear();
    member->run.ticket.reset();
  }
  HandOutOutputs(batch);
  const auto report =
      std::make_shared<const v1::RunReport>(std::move(*reply.mutable_report()));
  for (std::span rest(batch.members); !rest.empty();) {
    const auto some = rest.first(std::min(rest.size(), kRepliesForAThread));
    rest = rest.subspan(some.size());
    const auto respond = [report,
                          members = std::vector(some.begin(), some.end())] {
      for (const MemberPtr& member : members) {
        *member->run.response.mutable_report() = *report;
        Respond(member->run, std::move(member->run.response));
      }
    };
    rest.empty() && !engine_is_waiting ? respond() : post_(respond);
  }
}

}  // namespace convd
