// Finds devices. These calls load GPU drivers: the server never links them.
#ifndef CONVD_ENGINE_DEVICE_DISCOVERY_H_
#define CONVD_ENGINE_DEVICE_DISCOVERY_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/device/device_info.h"

namespace convd {

class Device;

struct Discovery {
  // In the order that `auto` prefers: GPUs before CPU drivers, then OpenCL
  // before GLES. Within a backend, index 0 is a GPU if there is one.
  std::vector<DeviceInfo> devices;
  // What cannot be used (a missing loader, a GPU without a driver), each with
  // the cause and what to do about it.
  std::vector<std::string> problems;
};

Discovery DiscoverDevices();

// How to get OpenCL, if a GPU has Mesa's GLES and none has OpenCL. Mesa's
// OpenCL lists no GPU until it is told to.
std::optional<std::string> OpenClAdvice(std::span<const DeviceInfo> devices);

// One id for each physical GPU, however many drivers offer it. The first is the
// one that OpenDevice("auto") takes.
std::vector<std::string> PhysicalGpus();

// `spec` is "auto", "opencl[:N]" or "gles[:N]".
absl::StatusOr<std::shared_ptr<Device>> OpenDevice(std::string_view spec);

}  // namespace convd

#endif  // CONVD_ENGINE_DEVICE_DISCOVERY_H_
