// A device: allocates, copies, compiles, dispatches and waits. It knows nothing
// of convolution.
#ifndef CONVD_ENGINE_DEVICE_DEVICE_H_
#define CONVD_ENGINE_DEVICE_DEVICE_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/device/device_info.h"

namespace convd {

// Handles must not outlive their device. Buffers and events belong to the
// device thread; a kernel may be dropped on any.
class DeviceBuffer {
 public:
  virtual ~DeviceBuffer() = default;
};

class DeviceKernel {
 public:
  virtual ~DeviceKernel() = default;
  // For Device::Load. Empty if the driver has none to give.
  virtual std::string TakeBinary() = 0;
  // Its PTX, on a device that has megakernels. Otherwise it may be empty.
  virtual std::string_view ptx() const { return {}; }
  // The most work items in a group that the driver will launch it with. That
  // may be fewer than the device allows other kernels.
  virtual int max_group_size() const { return std::numeric_limits<int>::max(); }
};

class DeviceEvent {
 public:
  virtual ~DeviceEvent() = default;
  // Returns once all that was queued on its lane before the event is done.
  virtual absl::Status Wait() = 0;
  // Whether Wait would find the device done.
  virtual bool Reached() = 0;
  // The time of the uploads and downloads since the last event. After Wait.
  virtual int64_t TransferNanoseconds() = 0;
  // When that was, on the device's clock. For a timed event, after Wait.
  virtual absl::StatusOr<int64_t> Nanoseconds() = 0;
};

// Host memory whose parts follow each other in a buffer.
using HostPieces = absl::Span<const std::span<const std::byte>>;

// `rows` runs of `run` bytes.
struct CopyRows {
  int64_t from_offset = 0;
  int64_t to_offset = 0;
  int64_t run = 0;
  int64_t rows = 1;
  int64_t from_pitch = 0;
  int64_t to_pitch = 0;
};

struct Launch {
  DeviceKernel* kernel = nullptr;
  std::span<DeviceBuffer* const> buffers;  // OpenCL takes nulls too.
  std::span<const int32_t> arguments;
  int group_size = 1;
  int64_t groups = 1;
};

inline constexpr int kLanes = 2;

class Device {
 public:
  virtual ~Device() = default;
  virtual const DeviceInfo& info() const = 0;

  // Safe on any thread but the device thread. A device that has megakernels
  // also compiles PTX, which must start with its .version.
  virtual absl::StatusOr<std::unique_ptr<DeviceKernel>> Compile(
      const std::string& source) = 0;
  virtual absl::StatusOr<std::unique_ptr<DeviceKernel>> Load(
      const std::string& binary) = 0;
  virtual absl::StatusOr<std::shared_ptr<void>> Pin(
      std::span<std::byte> memory) = 0;

  // The rest is for the one device thread, which is attached until the handle
  // is dropped. Operations are queued on a lane, and run in its order. Lanes
  // may run at once, so none may write a buffer that another uses. Host memory
  // must stay valid until the lane's next event has been waited for.
  virtual absl::StatusOr<std::shared_ptr<void>> AttachThread() = 0;
  // For the operations that follow. It starts at 0.
  virtual void UseLane(int lane) = 0;
  // RESOURCE_EXHAUSTED when memory runs out.
  virtual absl::StatusOr<std::unique_ptr<DeviceBuffer>> Allocate(
      int64_t bytes) = 0;
  virtual absl::Status Upload(DeviceBuffer& to, HostPieces from) = 0;
  virtual absl::Status Download(DeviceBuffer& from,
                                std::span<std::byte> to) = 0;
  virtual absl::Status Copy(DeviceBuffer& from, DeviceBuffer& to,
                            const CopyRows& rows) = 0;
  virtual absl::Status Run(const Launch& launch) = 0;
  // Also sends what is queued on its way.
  virtual absl::StatusOr<std::unique_ptr<DeviceEvent>> Mark(bool timed) = 0;
  // For when Mark or Wait has failed. Once it succeeds, no operation that was
  // queued on the lane can touch host memory any more.
  virtual absl::Status Drain() = 0;
};

}  // namespace convd

#endif  // CONVD_ENGINE_DEVICE_DEVICE_H_
