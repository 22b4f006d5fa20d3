// What each RPC does, apart from gRPC itself.
#ifndef CONVD_SERVER_HANDLERS_H_
#define CONVD_SERVER_HANDLERS_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "convd/v1/service.pb.h"
#include "server/admission.h"
#include "server/batcher.h"
#include "server/engines.h"
#include "server/event.h"
#include "server/model_store.h"
#include "server/options.h"
#include "server/region_pool.h"
#include "server/run_upload.h"
#include "server/signature.h"
#include "server/staging.h"

namespace convd {

// A call in progress. `done` is called if, and only if, the handler returns OK.
template <typename Response>
struct Call {
  std::shared_ptr<Event> cancelled;
  Done<Response> done;
};

// A model that has a place in the queue, and whose data may still be arriving.
struct ModelUpload {
  Admission::Ticket ticket;  // First, so that it outlives the draft's memory.
  std::string name;
  ModelDraft draft;
};

// Thread-safe. A request is validated, then admitted, and only then is anything
// allocated for it. No handler refers to its request after it returns.
class Handlers {
 public:
  Handlers(const Limits& limits, ModelStore& store, Engines& engines,
           Post post);

  struct Snapshot {
    Load queue;
    int64_t queued_runs = 0;
    int64_t reply_bytes = 0;
    ModelStore::Counts models;
    std::vector<v1::Device> devices;
  };
  Snapshot snapshot() const;

  // Whether callers should be sent here.
  bool ready() const { return !leaving_ && engines_.ready(); }
  void AnnounceLeaving() { leaving_ = true; }

  // For one that is about to be sent; see Admission.
  absl::StatusOr<Admission::Ticket> AdmitReply(const std::string& connection,
                                               int64_t bytes) {
    return admission_.AdmitReply(connection, bytes);
  }

  // In run_handlers.cc. These never wait.
  absl::Status Conv(const v1::ConvRequest& request,
                    Call<v1::ConvResponse> call);
  absl::Status Run(const v1::RunRequest& request, Call<v1::RunResponse> call);
  absl::Status Explain(const v1::ExplainRequest& request,
                       Call<v1::ExplainResponse> call);
  absl::Status Convert(const v1::ConvertFullyConnectedWeightsRequest& request,
                       Call<v1::ConvertFullyConnectedWeightsResponse> call);
  // Run in two steps, for a request that has only the start of its data.
  absl::StatusOr<RunUpload> BeginRun(const v1::RunRequest& head);
  void QueueRun(QueuedRun run, Call<v1::RunResponse> call);
  double chunk_timeout_seconds() const { return limits_.chunk_timeout_seconds; }

  // In handlers.cc. These never wait either.
  absl::Status GetModel(const v1::GetModelRequest& request,
                        const Call<v1::GetModelResponse>& call);
  absl::Status ListModels(const v1::ListModelsRequest& request,
                          const Call<v1::ListModelsResponse>& call);
  absl::Status ListDevices(const v1::ListDevicesRequest& request,
                           Call<v1::ListDevicesResponse> call);

  // Admits a model from the first message of its upload.
  absl::StatusOr<ModelUpload> BeginUpload(v1::CreateModelRequest first);

  // These wait for the compiler or the disk. FinishUpload calls `checkpoint`
  // before each allocation and before it stores the model, and gives up if that
  // fails.
  absl::StatusOr<v1::Model> FinishUpload(
      ModelUpload upload, const std::function<absl::Status()>& checkpoint);
  absl::Status DeleteModel(const v1::DeleteModelRequest& request);

 private:
  absl::StatusOr<ModelDraft> BeginModel(v1::Graph graph) const;
  // Gives a run that has its signature a place in the queue. Reads no data.
  absl::Status AdmitRun(const std::string& owner, QueuedRun& run);
  absl::Status StartRun(std::span<const absl::Cord> inputs, QueuedRun run,
                        Call<v1::RunResponse> call);

  const Limits limits_;
  ModelStore& store_;
  Engines& engines_;
  std::atomic<bool> leaving_ = false;
  std::atomic<int64_t> queued_runs_ = 0;
  SignatureCache signatures_;
  Admission admission_;
  RegionPool regions_;
  Staging staging_;
  Batcher batcher_;
};

}  // namespace convd

#endif  // CONVD_SERVER_HANDLERS_H_
