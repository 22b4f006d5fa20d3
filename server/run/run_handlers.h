// The RPCs that run a model, apart from gRPC.
#ifndef CONVD_SERVER_RUN_RUN_HANDLERS_H_
#define CONVD_SERVER_RUN_RUN_HANDLERS_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "convd/v1/service.pb.h"
#include "server/engines/engines.h"
#include "server/memory/admission.h"
#include "server/memory/region_pool.h"
#include "server/memory/staging.h"
#include "server/models/model_store.h"
#include "server/run/batcher.h"
#include "server/run/call.h"
#include "server/run/first_half.h"
#include "server/run/run_upload.h"
#include "server/run/signature.h"

namespace convd {

struct RunInputs;

// Where the tensors of a local client's run lie.
struct LocalTensors {
  RegionPool::Region region;         // Null if the inputs have their data.
  std::span<const int64_t> offsets;  // Of each input in `region`. Unchecked.
  std::shared_ptr<OwnOutputs> outputs;
  std::unique_ptr<FirstHalf> first_half;  // If one was started for the run.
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

  // These find the model that the request names, and count the call in its
  // statistics.
  absl::Status Run(const v1::RunRequest& request, Call<v1::RunResponse> call);
  absl::Status RunLocal(const v1::RunRequest& request,
                        const LocalTensors& tensors,
                        Call<v1::RunResponse> call);
  // For a run of which `tensors.region` holds the first half of each input so
  // far. Null if it does not go in halves, or would be refused: RunLocal then
  // does all the work, and gives the error.
  std::unique_ptr<FirstHalf> StartFirstHalf(const v1::RunRequest& request,
                                            const LocalTensors& tensors);
  // Run in two steps, for a request that has only the start of its data.
  absl::StatusOr<RunUpload> BeginRun(const v1::RunRequest& head);
  void FinishRun(QueuedRun run, Call<v1::RunResponse> call);

  // These are steps of other handlers, which count their own calls.
  absl::Status RunOn(const NamedModel& named, const v1::RunRequest& request,
                     Call<v1::RunResponse> call, EarlierStep earlier = {});
  // For inputs that are in pinned memory already, in the graph's order.
  absl::Status RunStaged(ModelPtr model, std::vector<TensorDesc> descs,
                         std::vector<Staged> inputs, Admission::Ticket ticket,
                         Call<v1::RunResponse> call);
  // Its tensors share regions of `shared_bytes`, or less if memory is short.
  Staging NewStaging(int64_t shared_bytes = 4 << 20);

  RegionPool& regions() { return regions_; }
  int64_t queued_runs() const { return queued_runs_; }  // Since the start.
  int64_t reply_bytes() const { return regions_.lent_bytes(); }

 private:
  void SubmitToBatcher(QueuedRun run, Call<v1::RunResponse> call);
  // Gives a run that has its signature a place in the queue. Reads no data.
  absl::Status AdmitRun(const std::string& owner, QueuedRun& run);
  absl::Status CheckInputBytes(const Signature& signature) const;
  // Resolves a local client's run, and checks its inputs.
  absl::StatusOr<RunInputs> ResolveLocal(const v1::RunRequest& request,
                                         const NamedModel& named,
                                         const LocalTensors& tensors,
                                         QueuedRun& run);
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
