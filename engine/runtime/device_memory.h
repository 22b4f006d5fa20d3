// Counts device memory, and pools the buffers that requests borrow. Only the
// device thread may use it, but any thread may read the counters.
#ifndef CONVD_ENGINE_RUNTIME_DEVICE_MEMORY_H_
#define CONVD_ENGINE_RUNTIME_DEVICE_MEMORY_H_

#include <atomic>
#include <deque>
#include <memory>

#include "engine/device/device.h"

namespace convd {

// Must not outlive the DeviceMemory that made it.
using BufferHandle = std::shared_ptr<DeviceBuffer>;

class DeviceMemory {
 public:
  // Keeps up to `idle_budget` bytes for reuse, and never holds more than
  // `limit`.
  DeviceMemory(Device& device, int64_t idle_budget, int64_t limit)
      : device_(device), idle_budget_(idle_budget), limit_(limit) {}

  // Freed with its handle.
  absl::StatusOr<BufferHandle> Allocate(int64_t bytes);
  // Returns to the pool with its handle. Holds whatever it held before.
  absl::StatusOr<BufferHandle> Borrow(int64_t bytes);
  void FreeIdle() { ShrinkIdle(0); }

  int64_t allocations() const { return allocations_; }
  int64_t bytes() const { return bytes_; }

 private:
  struct Idle {
    int64_t bytes;
    BufferHandle buffer;
  };

  void ShrinkIdle(int64_t budget);

  Device& device_;
  const int64_t idle_budget_;
  const int64_t limit_;
  std::atomic<int64_t> allocations_ = 0;
  std::atomic<int64_t> bytes_ = 0;
  int64_t idle_bytes_ = 0;
  std::deque<Idle> idle_;  // Oldest first.
};

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_DEVICE_MEMORY_H_
