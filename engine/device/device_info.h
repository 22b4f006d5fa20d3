// What planning knows of a device. Plain data, so plans need no driver.
#ifndef CONVD_ENGINE_DEVICE_DEVICE_INFO_H_
#define CONVD_ENGINE_DEVICE_DEVICE_INFO_H_

#include <cstdint>
#include <limits>
#include <string>

namespace convd {

enum class Backend : uint8_t { kOpenCl, kGles };

// The defaults are what OpenGL ES 3.1 guarantees.
struct DeviceLimits {
  int group_size = 128;
  int64_t group_count = 65535;  // In one dispatch.
  int64_t local_bytes = 16 << 10;
  int bindings = 4;
  int64_t binding_bytes = 128 << 20;
  int64_t buffer_bytes = std::numeric_limits<int32_t>::max();
  // For one work item, all its loops together.
  int64_t loop_iterations = std::numeric_limits<int64_t>::max();
};

// Rough rates for the cost model.
struct DeviceSpeed {
  int compute_units = 4;
  double flops_per_us = 2e5;  // float32, counting an FMA as two.
  double bytes_per_us = 2e4;
  double launch_us = 10;
};

struct DeviceInfo {
  std::string id;  // "opencl:0": what --device takes.
  Backend backend = Backend::kOpenCl;
  std::string name;
  std::string vendor;
  std::string driver;  // Its version.
  bool is_gpu = false;
  bool keeps_nan = true;     // Probed: GLES may lose NaN and infinity.
  bool has_float64 = false;  // With 64-bit integers. GLES has neither.
  int64_t memory_bytes = int64_t{1} << 30;
  bool memory_is_assumed = false;  // The driver does not tell the size.
  // NVIDIA's compute capability (90 for 9.0) if inline PTX works, or else 0.
  int ptx_target = 0;
  DeviceLimits limits;
  DeviceSpeed speed;
};

}  // namespace convd

#endif  // CONVD_ENGINE_DEVICE_DEVICE_INFO_H_
