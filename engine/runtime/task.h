// One program on its way through the device, a slice at a time.
#ifndef CONVD_ENGINE_RUNTIME_TASK_H_
#define CONVD_ENGINE_RUNTIME_TASK_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/runtime/device_memory.h"
#include "engine/runtime/executable.h"

namespace convd {

// The order in which steps run, by index. kTimestamp reads the device's clock.
using Schedule = std::vector<int>;
inline constexpr int kTimestamp = -1;

Schedule OnePass(const Program& program);

// The KernelKey of the kernel whose launch the driver refused, if that is what
// `status` reports. The device has gone on working.
std::optional<std::string> RefusedKernel(const absl::Status& status);

using Pieces = std::vector<std::span<const std::byte>>;

// A program's buffer, and the host memory that it is filled from or copied to.
struct BoundBuffer {
  BufferHandle device;
  Pieces from;
  std::span<std::byte> to;
};

class Task {
 public:
  // `compiled` must outlive the task.
  Task(const CompiledProgram& compiled, std::vector<BoundBuffer> buffers,
       Schedule schedule)
      : compiled_(compiled),
        buffers_(std::move(buffers)),
        schedule_(std::move(schedule)) {}

  // Queues about kSliceUs of work: uploads come first and downloads last.
  absl::Status QueueSlice(Device& device);
  bool all_queued() const { return all_queued_; }
  // The estimated time of the last slice.
  double slice_us() const { return slice_us_; }

  // In nanoseconds, once all the work is done.
  absl::StatusOr<std::vector<int64_t>> Timestamps();

 private:
  absl::Status QueueStep(Device& device, int index);
  // The one that does what the schedule has next, or null.
  const CompiledMegakernel* NextMegakernel() const;
  absl::Status QueueMegakernel(Device& device,
                               const CompiledMegakernel& megakernel);

  const CompiledProgram& compiled_;
  std::vector<BoundBuffer> buffers_;
  Schedule schedule_;
  size_t next_ = 0;
  double slice_us_ = 0;
  bool all_queued_ = false;
  std::vector<std::unique_ptr<DeviceEvent>> timestamps_;
};

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_TASK_H_
