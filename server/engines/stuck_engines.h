// Engines that SIGKILL has not ended, because they are stuck in the kernel.
// Their drivers may still write to shared memory, so the regions that they were
// using are kept out of the pool until they end. Not thread-safe.
#ifndef CONVD_SERVER_ENGINES_STUCK_ENGINES_H_
#define CONVD_SERVER_ENGINES_STUCK_ENGINES_H_

#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "server/engines/engine_process.h"

namespace convd {

class StuckEngines {
 public:
  void Add(std::shared_ptr<EngineProcess> process,
           std::vector<std::shared_ptr<const SharedRegion>> regions);
  // Forgets the engines that have ended since, and releases their regions.
  void Reap();
  // UNAVAILABLE if so many are stuck that no other engine should be started.
  absl::Status CheckRoomForAnother();

 private:
  struct Stuck {
    std::shared_ptr<EngineProcess> process;
    std::vector<std::shared_ptr<const SharedRegion>> regions;
  };

  std::vector<Stuck> engines_;
};

}  // namespace convd

#endif  // CONVD_SERVER_ENGINES_STUCK_ENGINES_H_
