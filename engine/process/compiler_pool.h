// Compiles kernels in other processes, since NVIDIA's driver compiles only one
// at a time in each, and meanwhile holds up that process's launches.
#ifndef CONVD_ENGINE_PROCESS_COMPILER_POOL_H_
#define CONVD_ENGINE_PROCESS_COMPILER_POOL_H_

#include <condition_variable>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/mutex.h"
#include "engine/device/device.h"
#include "ipc/channel.h"

namespace convd {

// Thread-safe. A caller takes an idle process, or starts one while there are
// fewer than the limit, or else waits for one. Each holds a context on the
// device, and with it some of its memory, so it ends by itself after a few idle
// seconds.
class CompilerPool {
 public:
  // `environment` must be from before a driver was loaded: OpenCL's loader cuts
  // up OCL_ICD_FILENAMES in place, which would hide drivers from a new process.
  CompilerPool(const DeviceInfo& device, std::vector<std::string> environment,
               int limit);
  ~CompilerPool();

  // How many processes suit a device of which the engine may use
  // `memory_bytes`.
  static int DefaultLimit(const DeviceInfo& device, int64_t memory_bytes);

  // A binary for Device::Load. It is empty after any failure: the caller then
  // compiles the source itself, and so meets the cause.
  std::string Compile(const std::string& source);

 private:
  class Process;

  std::unique_ptr<Process> Take();  // Null if there is none to be had.

  const std::vector<std::string> command_;
  const std::vector<std::string> environment_;
  Mutex mutex_;
  std::condition_variable returned_;
  int limit_ ABSL_GUARDED_BY(mutex_);
  int busy_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<std::unique_ptr<Process>> idle_ ABSL_GUARDED_BY(mutex_);
};

// The work of one of those processes. It ends at once if it finds another
// device or driver under that id than `description` names.
void ServeCompiles(std::string_view device_id, std::string_view description,
                   Channel& channel);

}  // namespace convd

#endif  // CONVD_ENGINE_PROCESS_COMPILER_POOL_H_
