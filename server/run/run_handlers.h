// The RPCs that pass tensors, or their descriptors, to an engine, apart from
// gRPC.
#ifndef CONVD_SERVER_RUN_RUN_HANDLERS_H_
#define CONVD_SERVER_RUN_RUN_HANDLERS_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "convd/v1/service.pb.h"
#include "server/engines/engines.h"
#include "server/memory/admission.h"
#include "server/memory/region_pool.h"
#include "server/memory/staging.h"
#include "server/models/model_store.h"
#include "server/run/batcher.h"
#include "server/run/call.h"
#include "server/run/run_upload.h"
#include "server/run/signature.h"

namespace convd {

// Where the tensors of a local client's run lie.
struct LocalTensors {
  RegionPool::Region region;         // Null if the inputs have their data.
  std::span<const int64_t> offsets;  // Of each input in `region`. Unchecked.
  std::shared_ptr<OwnOutputs> outputs;
};

// What a run brings from an earlier step of its call.
struct EarlierStep {
  Admission::Ticket ticket;  // If set, the run needs no other place.
  double queue_seconds = 0;
};

// A request is validated, then admitted to the queue, and only then is anything
// allocated for it. Its inputs are copied to pinned memory on the caller's
// thread, and it is handed to the batcher. Thread-safe. No handler waits, and
// none refers to its request after it returns.
class RunHandlers {
 public:
  RunHandlers(const Limits& limits, ModelStore& store, Engines& engines,
              Admission& admission, Post post);

  absl::Status Conv(const v1::ConvRequest& request,
                    Call<v1::ConvResponse> call);
  absl::Status Run(const v1::RunRequest& request, Call<v1::RunResponse> call);
  // Run, for a caller that has found the model and counts the call itself.
  absl::Status RunOn(const NamedModel& named, const v1::RunRequest& request,
                     Call<v1::RunResponse> call, EarlierStep earlier = {});
  absl::Status RunLocal(const v1::RunRequest& request,
                        const LocalTensors& tensors,
                        Call<v1::RunResponse> call);
  absl::Status Explain(const v1::ExplainRequest& request,
                       Call<v1::ExplainResponse> call);
  absl::Status Convert(const v1::ConvertFullyConnectedWeightsRequest& request,
                       Call<v1::ConvertFullyConnectedWeightsResponse> call);
  // Run in two steps, for a request that has only the start of its data.
  absl::StatusOr<RunUpload> BeginRun(const v1::RunRequest& head);
  void QueueRun(QueuedRun run, Call<v1::RunResponse> call);

  int64_t queued_runs() const { return queued_runs_; }  // Since the start.
  int64_t reply_bytes() const { return regions_.lent_bytes(); }

 private:
  absl::Status RunLocalOn(const NamedModel& named,
                          const v1::RunRequest& request,
                          const LocalTensors& tensors,
                          Call<v1::RunResponse> call);
  absl::StatusOr<RunUpload> BeginRunOn(const NamedModel& named,
                                       const v1::RunRequest& head);
  void Enqueue(QueuedRun run, Call<v1::RunResponse> call);
  // Gives a run that has its signature a place in the queue. Reads no data.
  absl::Status AdmitRun(const std::string& owner, QueuedRun& run);
  absl::Status CheckInputBytes(const Signature& signature) const;
  absl::Status WakeEngine(const QueuedRun& run);
  absl::Status StartRun(std::span<const absl::Cord> inputs, QueuedRun run,
                        Call<v1::RunResponse> call);

  const Limits limits_;
  ModelStore& store_;
  Engines& engines_;
  Admission& admission_;
  std::atomic<int64_t> queued_runs_ = 0;
  SignatureCache signatures_;
  RegionPool regions_;
  Staging staging_;
  Batcher batcher_;
};

}  // namespace convd

#endif  // CONVD_SERVER_RUN_RUN_HANDLERS_H_
