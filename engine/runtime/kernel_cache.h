// Compiled kernels, in memory and on disk, each with whether it has given the
// right answer to a known problem: see checker.h.
#ifndef CONVD_ENGINE_RUNTIME_KERNEL_CACHE_H_
#define CONVD_ENGINE_RUNTIME_KERNEL_CACHE_H_

#include <atomic>
#include <chrono>
#include <filesystem>
#include <functional>
#include <future>
#include <memory>
#include <set>

#include "common/lru_map.h"
#include "common/mutex.h"
#include "common/worker_pool.h"
#include "engine/device/device.h"
#include "engine/plan/dispatch.h"
#include "engine/runtime/cache_file.h"

namespace convd {

// Changes with the device, its driver or any kernel's source.
std::string KernelSetupDigest(const DeviceInfo& device);

// Thread-safe. Get returns a future at once, and a pool of threads fills it,
// from the kernel's file if there is one and otherwise from the compiler.
// Callers that ask for the same kernel share one future. No lock is held during
// a compile.
class KernelCache {
 public:
  using Result = absl::StatusOr<std::shared_ptr<DeviceKernel>>;
  using Compiler = std::function<std::string(const std::string& source)>;

  // An empty `folder` keeps nothing on disk. EngineOptions describes
  // `compile_elsewhere`.
  KernelCache(Device& device, std::filesystem::path folder,
              int64_t folder_bytes = kCacheFolderBytes,
              Compiler compile_elsewhere = {});

  // Starts to compile the kernel, unless it is cached. A failure is not cached.
  std::shared_future<Result> Get(const Dispatch& dispatch);

  // The same for a megakernel, and it waits. It has no file: it is linked anew
  // from kernels that do, and the driver keeps its machine code.
  Result GetMegakernel(const std::string& ptx);

  // Whether the kernel is compiled and has passed its check, in this engine or
  // an earlier one.
  bool IsChecked(const Dispatch& dispatch);
  void MarkChecked(const Dispatch& dispatch);

  // Compiles that have not begun end as CANCELLED.
  void Stop() { stopped_ = true; }
  int64_t compiles() const { return compiles_; }
  // The age of the oldest compile that is running.
  std::chrono::duration<double> Stall() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Entry {
    std::shared_future<Result> kernel;
    bool checked = false;
  };

  std::filesystem::path FileOf(const std::string& source) const;
  // Sets `checked` if the kernel's file says so.
  Result Build(const std::string& source, bool& checked);
  Result Compile(const std::string& source, std::string& binary);

  Device& device_;
  const std::filesystem::path folder_;
  const int64_t folder_bytes_;
  const Compiler compile_elsewhere_;
  std::atomic<int64_t> compiles_ = 0;
  std::atomic<bool> stopped_ = false;
  mutable Mutex mutex_;
  std::multiset<Clock::time_point> running_ ABSL_GUARDED_BY(mutex_);
  LruMap<Entry> kernels_ ABSL_GUARDED_BY(mutex_);
  WorkerPool compilers_;
};

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_KERNEL_CACHE_H_
