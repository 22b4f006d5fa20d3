// One run of convd-engine, from its start to its death.
#ifndef CONVD_SERVER_ENGINES_ENGINE_PROCESS_H_
#define CONVD_SERVER_ENGINES_ENGINE_PROCESS_H_

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "ipc/channel.h"
#include "server/memory/shared_region.h"

namespace convd {

// convd-engine lies beside the running program.
std::filesystem::path EngineProgram();

// Owns the channel to one engine, and knows which regions that engine has
// mapped. Any thread may send on the channel or call Lend. A region's
// destruction, on any thread, tells the engine to unmap it. Only the
// supervisor's thread receives, and calls KillAndReap.
class EngineProcess : public std::enable_shared_from_this<EngineProcess> {
 public:
  // The kernel kills the engine when the calling thread ends.
  static absl::StatusOr<std::shared_ptr<EngineProcess>> Spawn();

  pid_t pid() const { return pid_; }
  Channel& channel() { return channel_; }

  // Sends `region` to the engine, unless it has it already. Requests may then
  // name the region's handle.
  void Lend(const SharedRegion& region);

  struct End {
    int signal = 0;    // 0 if it exited.
    std::string text;  // "ended with ..."
  };

  // Sends SIGKILL, and waits up to `timeout` for the engine to end. Returns
  // nothing if it is stuck in the kernel, where its driver may still write to
  // shared memory. Do not call it again once it has returned an End.
  std::optional<End> KillAndReap(std::chrono::milliseconds timeout) const;

 private:
  EngineProcess(pid_t pid, FileDescriptor socket);

  void Release(uint64_t handle);

  const pid_t pid_;
  Channel channel_;
  Mutex mutex_;
  absl::flat_hash_set<uint64_t> lent_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace convd

#endif  // CONVD_SERVER_ENGINES_ENGINE_PROCESS_H_
