// All that a network service needs of the server: its handlers, and its state.
#ifndef CONVD_SERVER_RUN_HANDLERS_H_
#define CONVD_SERVER_RUN_HANDLERS_H_

#include <atomic>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "server/run/convolve_handler.h"
#include "server/run/engine_handlers.h"
#include "server/run/model_handlers.h"
#include "server/run/run_handlers.h"

namespace convd {

// Thread-safe.
class Handlers {
 public:
  Handlers(const Limits& limits, ModelStore& store, Engines& engines, Post post)
      : limits_(limits),
        store_(store),
        engines_(engines),
        admission_(limits),
        models_(limits, store, engines, admission_),
        runs_(limits, store, engines, admission_, std::move(post)),
        engine_calls_(limits, store, engines, admission_, runs_.regions()),
        images_(limits, store, engines, admission_, runs_) {}

  ModelHandlers& models() { return models_; }
  RunHandlers& runs() { return runs_; }
  EngineHandlers& engine_calls() { return engine_calls_; }
  ConvolveHandler& images() { return images_; }
  absl::Status ListDevices(const v1::ListDevicesRequest& /*request*/,
                           Call<v1::ListDevicesResponse> call) {
    engines_.List(std::move(call.done));
    return absl::OkStatus();
  }

  struct Snapshot {
    Load queue;
    int64_t queued_runs = 0;
    int64_t reply_bytes = 0;
    ModelStore::Counts models;
    std::vector<v1::Device> devices;
  };
  Snapshot snapshot() const {
    return {.queue = admission_.held(),
            .queued_runs = runs_.queued_runs(),
            .reply_bytes = runs_.reply_bytes(),
            .models = store_.counts(),
            .devices = engines_.LastSeen()};
  }

  // Whether callers should be sent here.
  bool ready() const { return !leaving_ && engines_.ready(); }
  void AnnounceLeaving() { leaving_ = true; }

  const Limits& limits() const { return limits_; }
  ModelStore& store() const { return store_; }
  Admission& admission() { return admission_; }
  Engines& engines() { return engines_; }

 private:
  const Limits limits_;
  ModelStore& store_;
  Engines& engines_;
  std::atomic<bool> leaving_ = false;
  Admission admission_;
  ModelHandlers models_;
  RunHandlers runs_;
  EngineHandlers engine_calls_;
  ConvolveHandler images_;
};

}  // namespace convd

#endif  // CONVD_SERVER_RUN_HANDLERS_H_
