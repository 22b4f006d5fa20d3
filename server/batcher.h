// Runs together the requests that wait together.
#ifndef CONVD_SERVER_BATCHER_H_
#define CONVD_SERVER_BATCHER_H_

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/admission.h"
#include "server/engines.h"
#include "server/region_pool.h"
#include "server/signature.h"
#include "server/staging.h"

namespace convd {

// Runs a closure on another thread.
using Post = std::function<void(std::function<void()>)>;

// A request that is valid, admitted and staged.
struct QueuedRun {
  ModelPtr model;
  SignaturePtr signature;
  std::vector<Staged> inputs;
  double copy_seconds = 0;  // To stage them.
  v1::RunOptions options;
  Admission::Ticket ticket;
  v1::RunResponse response;  // With all but the outputs' data and the report.
  std::shared_ptr<Event> cancelled;
  Done<v1::RunResponse> done;
};

// Thread-safe. A model has a few batches in the engines at a time, and the rest
// of its requests wait here; so nothing waits for a timer or for another model.
// A batch has a power of two of requests, so that it has few shapes to compile.
class Batcher {
 public:
  Batcher(Engines& engines, RegionPool& regions, Post post);

  void Submit(QueuedRun run);

 private:
  struct Member;
  struct Batch;
  using MemberPtr = std::shared_ptr<Member>;
  using BatchPtr = std::shared_ptr<Batch>;

  struct Line {
    std::list<MemberPtr> waiting;
    std::vector<const Batch*> running;
  };

  // These need `mutex_`. The first also forgets a line that has emptied.
  std::vector<BatchPtr> TakeBatches(const std::string& line_key);
  BatchPtr TakeBatch(Line& line) const;

  void Cancel(const MemberPtr& member);
  void Launch(const BatchPtr& batch);
  absl::Status Send(const BatchPtr& batch);
  void Finish(const BatchPtr& batch, absl::StatusOr<ipc::v1::Reply> reply);
  void Answer(Batch& batch, ipc::v1::Reply reply, bool in_a_hurry);

  Engines& engines_;
  RegionPool& regions_;
  const Post post_;
  std::mutex mutex_;
  absl::flat_hash_map<std::string, Line> lines_;
};

}  // namespace convd

#endif  // CONVD_SERVER_BATCHER_H_
