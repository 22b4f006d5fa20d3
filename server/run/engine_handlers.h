// The RPCs that call an engine once, and run no model.
#ifndef CONVD_SERVER_RUN_ENGINE_HANDLERS_H_
#define CONVD_SERVER_RUN_ENGINE_HANDLERS_H_

#include "absl/status/statusor.h"
#include "convd/v1/service.pb.h"
#include "server/engines/engines.h"
#include "server/memory/admission.h"
#include "server/memory/region_pool.h"
#include "server/models/model_store.h"
#include "server/run/call.h"

namespace convd {

// Thread-safe. No handler waits, and none refers to its request after it
// returns.
class EngineHandlers {
 public:
  EngineHandlers(const Limits& limits, ModelStore& store, Engines& engines,
                 Admission& admission, RegionPool& regions)
      : limits_(limits),
        store_(store),
        engines_(engines),
        admission_(admission),
        regions_(regions) {}

  absl::Status Explain(const v1::ExplainRequest& request,
                       Call<v1::ExplainResponse> call);
  absl::Status Convert(const v1::ConvertFullyConnectedWeightsRequest& request,
                       Call<v1::ConvertFullyConnectedWeightsResponse> call);

 private:
  const Limits limits_;
  ModelStore& store_;
  Engines& engines_;
  Admission& admission_;
  RegionPool& regions_;
};

}  // namespace convd

#endif  // CONVD_SERVER_RUN_ENGINE_HANDLERS_H_
