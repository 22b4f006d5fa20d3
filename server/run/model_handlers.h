// The RPCs that create, describe and delete models, apart from gRPC itself.
#ifndef CONVD_SERVER_RUN_MODEL_HANDLERS_H_
#define CONVD_SERVER_RUN_MODEL_HANDLERS_H_

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "convd/v1/service.pb.h"
#include "server/engines/engines.h"
#include "server/memory/admission.h"
#include "server/models/model_draft.h"
#include "server/models/model_store.h"
#include "server/run/call.h"

namespace convd {

// Validates a graph's descriptors, within the limits on a model's size.
absl::StatusOr<ModelDraft> BeginModel(v1::Graph graph, const Limits& limits);

// A model that has a place in the queue, and whose data may still be arriving.
struct ModelUpload {
  Admission::Ticket ticket;  // First, so that it outlives the draft's memory.
  std::string name;
  ModelDraft draft;
};

// Thread-safe.
class ModelHandlers {
 public:
  ModelHandlers(const Limits& limits, ModelStore& store, Engines& engines,
                Admission& admission)
      : limits_(limits),
        store_(store),
        engines_(engines),
        admission_(admission) {}

  // These three never wait.
  absl::Status GetModel(const v1::GetModelRequest& request,
                        const Call<v1::GetModelResponse>& call);
  absl::Status ListModels(const v1::ListModelsRequest& request,
                          const Call<v1::ListModelsResponse>& call);
  // Admits a model from the first message of its upload.
  absl::StatusOr<ModelUpload> BeginUpload(v1::CreateModelRequest first);

  // These wait for the compiler or the disk. FinishUpload calls `checkpoint`
  // before each allocation and before it stores the model, and gives up if that
  // fails.
  absl::StatusOr<v1::Model> FinishUpload(
      ModelUpload upload, const std::function<absl::Status()>& checkpoint);
  absl::Status DeleteModel(const v1::DeleteModelRequest& request);

 private:
  const Limits limits_;
  ModelStore& store_;
  Engines& engines_;
  Admission& admission_;
};

}  // namespace convd

#endif  // CONVD_SERVER_RUN_MODEL_HANDLERS_H_
