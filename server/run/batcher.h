// Joins waiting requests of one model and shape into batches.
#ifndef CONVD_SERVER_RUN_BATCHER_H_
#define CONVD_SERVER_RUN_BATCHER_H_

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "common/mutex.h"
#include "server/engines/call_router.h"
#include "server/memory/admission.h"
#include "server/memory/region_pool.h"
#include "server/memory/staging.h"
#include "server/run/signature.h"

namespace convd {

class ModelStatistics;

// Runs a closure on another thread.
using Post = std::function<void(std::function<void()>)>;

// For a request whose outputs belong in memory that its client shares.
struct OwnOutputs {
  RegionPool& pool;     // The client's own.
  bool wanted = false;  // Small outputs travel in the reply instead.
  // If all of a batch is that client's, the engine writes straight to a region
  // of `pool`. The outputs are then here, and the response has no data.
  std::vector<Staged> placed;
};

// A request that is valid, admitted and staged.
struct QueuedRun {
  ModelPtr model;
  SignaturePtr signature;
  std::shared_ptr<ModelStatistics> statistics;  // Null for an unnamed model.
  int64_t samples = 1;  // Along its batch axis, if it has one.
  // The most requests in a batch that the model's configuration allows.
  int64_t max_batch_requests = INT64_MAX;
  double queue_seconds = 0;  // How long it has waited, here and before.
  std::vector<Staged> inputs;
  double copy_seconds = 0;  // The time that staging the inputs took.
  std::shared_ptr<OwnOutputs> own_outputs;  // Null unless they are wanted.
  v1::RunOptions options;
  Admission::Ticket ticket;
  v1::RunResponse response;  // With all but the outputs' data and the report.
  std::shared_ptr<Event> cancelled;
  Done<v1::RunResponse> done;
};

// Each model has a queue of waiting requests, and a few batches in flight in
// the engines. A request is sent at once if no batch of its shape is in flight.
// Otherwise it waits in the queue, and joins the batch that leaves when one of
// those finishes. So batches grow with the load, and no request waits for a
// timer or for another model. A batch has a power of two of requests, so that
// there are few shapes to compile. If a batch fails, each of its requests is
// retried alone.
//
// Thread-safe, with no thread of its own. Batches are formed on the thread that
// submits a request, or on the supervisor's when a reply arrives. `mutex_`
// guards the queues, and is never held while an engine or a callback is called.
// The batcher must outlive the `done` of every request.
class Batcher {
 public:
  Batcher(CallRouter& engines, RegionPool& regions, Post post);

  void Submit(QueuedRun run);

 private:
  struct Member;
  struct Batch;
  using MemberPtr = std::shared_ptr<Member>;
  using BatchPtr = std::shared_ptr<Batch>;

  struct ModelQueue {
    std::list<MemberPtr> waiting;
    std::vector<const Batch*> running;
  };

  // Takes every batch that may be sent now, and forgets a queue that has
  // emptied.
  std::vector<BatchPtr> TakeBatches(const std::string& queue_key)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  BatchPtr TakeBatch(ModelQueue& queue) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void Cancel(const MemberPtr& member);
  void Launch(const BatchPtr& batch);
  absl::Status Send(const BatchPtr& batch);
  absl::Status AcquireRegion(Batch& batch, int64_t bytes);
  void HandOutOutputs(Batch& batch);
  void Finish(const BatchPtr& batch, absl::StatusOr<ipc::v1::Reply> reply);
  static void Record(const Batch& batch, const ipc::v1::Reply& reply);
  void Answer(Batch& batch, ipc::v1::Reply reply, bool engine_is_waiting);

  CallRouter& engines_;
  RegionPool& regions_;
  const Post post_;
  Mutex mutex_;
  absl::flat_hash_map<std::string, ModelQueue> queues_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace convd

#endif  // CONVD_SERVER_RUN_BATCHER_H_
