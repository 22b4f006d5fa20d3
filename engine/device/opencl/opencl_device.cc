#include "engine/device/opencl/opencl_device.h"

#include <array>
#include <mutex>
#include <utility>
#include <vector>

#include "common/status_macros.h"
#include "engine/device/opencl/compiler.h"

namespace convd::opencl {
namespace {

struct Memory final : DeviceBuffer {
  Owned<cl_mem> handle;
};

cl_mem HandleOf(DeviceBuffer& buffer) {
  return static_cast<Memory&>(buffer).handle.get();
}

struct Kernel final : DeviceKernel {
  Built built;
  Owned<cl_kernel> handle;
  bool keeps_binary = false;  // For megakernels.
  size_t most_items = std::numeric_limits<int>::max();

  std::string TakeBinary() override {
    return keeps_binary ? built.binary : std::move(built.binary);
  }
  std::string_view ptx() const override { return built.binary; }
  int max_group_size() const override { return static_cast<int>(most_items); }
};

absl::StatusOr<int64_t> TimeOf(const Owned<cl_event>& event,
                               cl_profiling_info what) {
  cl_ulong time = 0;
  RETURN_IF_ERROR(ToStatus(Cl().clGetEventProfilingInfo(
                               event.get(), what, sizeof(time), &time, nullptr),
                           "clGetEventProfilingInfo"));
  return static_cast<int64_t>(time);
}

struct Event final : DeviceEvent {
  Owned<cl_event> handle;
  std::vector<Owned<cl_event>> transfers;

  absl::Status Wait() override {
    cl_event event = handle.get();
    return ToStatus(Cl().clWaitForEvents(1, &event), "clWaitForEvents");
  }

  bool Reached() override {
    cl_int state = CL_COMPLETE;
    Cl().clGetEventInfo(handle.get(), CL_EVENT_COMMAND_EXECUTION_STATUS,
                        sizeof(state), &state, nullptr);
    return state <= CL_COMPLETE;  // Errors are negative.
  }

  int64_t TransferNanoseconds() override {
    int64_t total = 0;
    for (const Owned<cl_event>& transfer : transfers) {
      const auto start = TimeOf(transfer, CL_PROFILING_COMMAND_START);
      const auto end = TimeOf(transfer, CL_PROFILING_COMMAND_END);
      if (start.ok() && end.ok()) total += *end - *start;
    }
    return total;
  }

  absl::StatusOr<int64_t> Nanoseconds() override {
    return TimeOf(handle, CL_PROFILING_COMMAND_END);
  }
};

class OpenClDevice final : public Device {
 public:
  OpenClDevice(cl_device_id id, DeviceInfo info)
      : id_(id), info_(std::move(info)) {}

  absl::Status Open() {
    ASSIGN_OR_RETURN(context_, Create("clCreateContext", Cl().clCreateContext,
                                      nullptr, 1U, &id_, nullptr, nullptr));
    for (Owned<cl_command_queue>& queue : queues_) {
      ASSIGN_OR_RETURN(queue,
                       Create("clCreateCommandQueue", Cl().clCreateCommandQueue,
                              context_.get(), id_, CL_QUEUE_PROFILING_ENABLE));
    }
    UseLane(0);
    return absl::OkStatus();
  }

  const DeviceInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<DeviceKernel>> Compile(
      const std::string& source) override {
    if (source.starts_with(".version")) {
      return EntryOf(BuildBinary(context_.get(), id_, source));
    }
    // PoCL makes a binary by compiling the kernel a second time, and keeps a
    // cache of its own.
    return EntryOf(BuildSource(context_.get(), id_, source, info_.ptx_target,
                               info_.is_gpu));
  }

  absl::StatusOr<std::unique_ptr<DeviceKernel>> Load(
      const std::string& binary) override {
    // NVIDIA's driver queues no work while it loads. One at a time, a launch
    // waits for one load, and not for a whole line of them.
    const std::scoped_lock lock(load_mutex_);
    return EntryOf(BuildBinary(context_.get(), id_, binary));
  }

  // Drivers pin host memory while a buffer that wraps it is mapped.
  absl::StatusOr<std::shared_ptr<void>> Pin(
      std::span<std::byte> memory) override {
    ASSIGN_OR_RETURN(
        std::shared_ptr<_cl_mem> buffer,
        Create("clCreateBuffer", Cl().clCreateBuffer, context_.get(),
               CL_MEM_USE_HOST_PTR, memory.size(), memory.data()));
    cl_int code = CL_SUCCESS;
    void* mapped =
        Cl().clEnqueueMapBuffer(pin_queue(), buffer.get(), CL_TRUE, CL_MAP_READ,
                                0, memory.size(), 0, nullptr, nullptr, &code);
    RETURN_IF_ERROR(ToStatus(code, "clEnqueueMapBuffer"));
    return std::shared_ptr<void>(mapped, [this, buffer](void* address) {
      Cl().clEnqueueUnmapMemObject(pin_queue(), buffer.get(), address, 0,
                                   nullptr, nullptr);
      Cl().clFinish(pin_queue());
    });
  }

  absl::StatusOr<std::shared_ptr<void>> AttachThread() override {
    return std::shared_ptr<void>();
  }

  absl::StatusOr<std::unique_ptr<DeviceBuffer>> Allocate(
      int64_t bytes) override {
    auto memory = std::make_unique<Memory>();
    ASSIGN_OR_RETURN(memory->handle,
                     Create("clCreateBuffer", Cl().clCreateBuffer,
                            context_.get(), CL_MEM_READ_WRITE, bytes, nullptr));
    return memory;
  }

  void UseLane(int lane) override { queue_ = queues_[lane].get(); }

  absl::Status Upload(DeviceBuffer& to, HostPieces from) override {
    for (size_t offset = 0; const auto piece : from) {
      cl_event written = nullptr;
      RETURN_IF_ERROR(
          ToStatus(Cl().clEnqueueWriteBuffer(queue_, HandleOf(to), CL_FALSE,
                                             offset, piece.size(), piece.data(),
                                             0, nullptr, &written),
                   "clEnqueueWriteBuffer"));
      transfers_.emplace_back(written);
      offset += piece.size();
    }
    return absl::OkStatus();
  }

  absl::Status Download(DeviceBuffer& from, std::span<std::byte> to) override {
    cl_event read = nullptr;
    RETURN_IF_ERROR(ToStatus(
        Cl().clEnqueueReadBuffer(queue_, HandleOf(from), CL_FALSE, 0, to.size(),
                                 to.data(), 0, nullptr, &read),
        "clEnqueueReadBuffer"));
    transfers_.emplace_back(read);
    return absl::OkStatus();
  }

  absl::Status Copy(DeviceBuffer& from, DeviceBuffer& to,
                    const CopyRows& rows) override {
    if (rows.rows == 1) {
      return ToStatus(
          Cl().clEnqueueCopyBuffer(queue_, HandleOf(from), HandleOf(to),
                                   rows.from_offset, rows.to_offset, rows.run,
                                   0, nullptr, nullptr),
          "clEnqueueCopyBuffer");
    }
    const auto triple = [](int64_t x, int64_t y, int64_t z) {
      return std::array{static_cast<size_t>(x), static_cast<size_t>(y),
                        static_cast<size_t>(z)};
    };
    const auto origin = [&](int64_t offset, int64_t pitch) {
      return triple(offset % pitch, offset / pitch, 0);
    };
    return ToStatus(Cl().clEnqueueCopyBufferRect(
                        queue_, HandleOf(from), HandleOf(to),
                        origin(rows.from_offset, rows.from_pitch).data(),
                        origin(rows.to_offset, rows.to_pitch).data(),
                        triple(rows.run, rows.rows, 1).data(), rows.from_pitch,
                        0, rows.to_pitch, 0, 0, nullptr, nullptr),
                    "clEnqueueCopyBufferRect");
  }

  absl::Status Run(const Launch& launch) override {
    cl_kernel kernel = static_cast<Kernel*>(launch.kernel)->handle.get();
    cl_uint index = 0;
    for (DeviceBuffer* buffer : launch.buffers) {
      cl_mem memory = buffer == nullptr ? nullptr : HandleOf(*buffer);
      RETURN_IF_ERROR(
          ToStatus(Cl().clSetKernelArg(kernel, index++, sizeof(cl_mem),
                                       static_cast<const void*>(&memory)),
                   "clSetKernelArg"));
    }
    RETURN_IF_ERROR(ToStatus(
        Cl().clSetKernelArg(kernel, index, launch.arguments.size_bytes(),
                            launch.arguments.data()),
        "clSetKernelArg"));
    const size_t local = launch.group_size;
    const size_t global = local * launch.groups;
    return ToStatus(
        Cl().clEnqueueNDRangeKernel(queue_, kernel, 1, nullptr, &global, &local,
                                    0, nullptr, nullptr),
        "clEnqueueNDRangeKernel");
  }

  absl::StatusOr<std::unique_ptr<DeviceEvent>> Mark(bool /*timed*/) override {
    auto event = std::make_unique<Event>();
    event->transfers = std::exchange(transfers_, {});
    cl_event marker = nullptr;
    RETURN_IF_ERROR(
        ToStatus(Cl().clEnqueueMarkerWithWaitList(queue_, 0, nullptr, &marker),
                 "clEnqueueMarkerWithWaitList"));
    event->handle.reset(marker);
    RETURN_IF_ERROR(ToStatus(Cl().clFlush(queue_), "clFlush"));
    return event;
  }

  absl::Status Drain() override {
    transfers_.clear();
    return ToStatus(Cl().clFinish(queue_), "clFinish");
  }

 private:
  absl::StatusOr<std::unique_ptr<DeviceKernel>> EntryOf(
      absl::StatusOr<Built> built) const {
    auto kernel = std::make_unique<Kernel>();
    ASSIGN_OR_RETURN(kernel->built, std::move(built));
    ASSIGN_OR_RETURN(kernel->handle,
                     Create("clCreateKernel", Cl().clCreateKernel,
                            kernel->built.program.get(), "entry"));
    kernel->keeps_binary =
        info_.ptx_target == 90 && !kernel->built.binary.starts_with(".version");
    // NVIDIA's driver says 256 for kernels that it launches with 1,024.
    if (info_.ptx_target > 0) return kernel;
    RETURN_IF_ERROR(
        ToStatus(Cl().clGetKernelWorkGroupInfo(
                     kernel->handle.get(), id_, CL_KERNEL_WORK_GROUP_SIZE,
                     sizeof(kernel->most_items), &kernel->most_items, nullptr),
                 "clGetKernelWorkGroupInfo"));
    return kernel;
  }

  cl_command_queue pin_queue() const { return queues_[kLanes].get(); }

  cl_device_id id_;
  DeviceInfo info_;
  Owned<cl_context> context_;
  std::mutex load_mutex_;
  // One for each lane, and one so that pinning waits for no kernel.
  std::array<Owned<cl_command_queue>, kLanes + 1> queues_;
  cl_command_queue queue_ = nullptr;        // Of the lane in use.
  std::vector<Owned<cl_event>> transfers_;  // Since the last Mark.
};

}  // namespace

absl::StatusOr<std::shared_ptr<Device>> OpenDevice(cl_device_id id,
                                                   DeviceInfo info) {
  auto device = std::make_shared<OpenClDevice>(id, std::move(info));
  RETURN_IF_ERROR(device->Open());
  return device;
}

}  // namespace convd::opencl
