// One request to an engine, with all that must stay alive until its reply.
#ifndef CONVD_SERVER_ENGINES_ENGINE_CALL_H_
#define CONVD_SERVER_ENGINES_ENGINE_CALL_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "convd/ipc/v1/ipc.pb.h"
#include "server/base/event.h"
#include "server/models/stored_model.h"

namespace convd {

// Called once, on any thread. It must not block.
template <typename T>
using Done = std::function<void(absl::StatusOr<T>)>;

struct EngineCall {
  ipc::v1::Request request;  // The supervisor sets its id and handles.
  // The next three may be empty. They are held until no engine can touch them.
  ModelPtr model;
  std::shared_ptr<const SharedRegion> region;
  std::vector<std::shared_ptr<const SharedRegion>> sources;  // Hold inputs.
  std::shared_ptr<Event> cancelled;
  Done<ipc::v1::Reply> done;
  // Equal for calls with one model and shape: see Suspects. Empty for a call
  // that does no work.
  std::string fingerprint;
  double operations = 0;  // Estimated work, for balancing the engines.
};

}  // namespace convd

#endif  // CONVD_SERVER_ENGINES_ENGINE_CALL_H_
