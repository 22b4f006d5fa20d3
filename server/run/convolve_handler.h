// The RPC Convolve, apart from gRPC.
#ifndef CONVD_SERVER_RUN_CONVOLVE_HANDLER_H_
#define CONVD_SERVER_RUN_CONVOLVE_HANDLER_H_

#include "server/run/run_handlers.h"

namespace convd {

// It caches the convolution as an unnamed model. An image with data then runs
// as any request does, and one without is answered with its slabs. Thread-safe.
class ConvolveHandler {
 public:
  ConvolveHandler(const Limits& limits, ModelStore& store, Engines& engines,
                  Admission& admission, RunHandlers& runs)
      : limits_(limits),
        store_(store),
        engines_(engines),
        admission_(admission),
        runs_(runs) {}

  absl::Status Convolve(const v1::ConvolveRequest& request,
                        Call<v1::ConvolveResponse> call);

 private:
  // The caller's limits, within those of the server and its devices.
  v1::SlabLimits Tightened(v1::SlabLimits limits) const;
  absl::StatusOr<ModelPtr> CacheModel(v1::Graph graph, int64_t weights);

  const Limits limits_;
  ModelStore& store_;
  Engines& engines_;
  Admission& admission_;
  RunHandlers& runs_;
};

}  // namespace convd

#endif  // CONVD_SERVER_RUN_CONVOLVE_HANDLER_H_
