#include <algorithm>
#include <cstdlib>
#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "engine/device/backend.h"
#include "engine/device/opencl/api.h"
#include "engine/device/opencl/opencl_device.h"

namespace convd {
namespace {

using opencl::Cl;

// Hopper reports 48 KiB, but takes static arrays up to this size.
constexpr int64_t kHopperLocalBytes = 226 << 10;

// 0 if the device does not know the query.
template <typename T>
T Query(cl_device_id id, cl_device_info what) {
  T value{};
  Cl().clGetDeviceInfo(id, what, sizeof(value), &value, nullptr);
  return value;
}

std::string QueryText(cl_device_id id, cl_device_info what) {
  size_t size = 0;
  Cl().clGetDeviceInfo(id, what, 0, nullptr, &size);
  std::string text(size, '\0');
  Cl().clGetDeviceInfo(id, what, size, text.data(), nullptr);
  return std::string(absl::StripAsciiWhitespace(text.c_str()));
}

// CONVD_COMPUTE_CAPABILITY=86 gives a newer GPU the plans of that one, to test
// them.
void DescribeAsOlder(DeviceInfo& info) {
  const char* text =
      std::getenv("CONVD_COMPUTE_CAPABILITY");  // NOLINT(concurrency-mt-unsafe)
  int older = 0;
  if (text == nullptr || !absl::SimpleAtoi(text, &older) || older < 1 ||
      older >= info.ptx_target)
    return;
  info.ptx_target = older;
  absl::StrAppend(&info.driver, " as sm_", older);  // Keeps its tuning apart.
}

FoundDevice Describe(cl_device_id id) {
  const auto bytes = [&](cl_device_info what) {
    return static_cast<int64_t>(Query<cl_ulong>(id, what));
  };
  const auto type = Query<cl_device_type>(id, CL_DEVICE_TYPE);
  DeviceInfo info{
      .backend = Backend::kOpenCl,
      .name = QueryText(id, CL_DEVICE_NAME),
      .vendor = QueryText(id, CL_DEVICE_VENDOR),
      .driver = QueryText(id, CL_DRIVER_VERSION),
      // A simulator claims every type.
      .is_gpu = (type & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU)) ==
                CL_DEVICE_TYPE_GPU,
      .has_float64 =
          Query<cl_device_fp_config>(id, CL_DEVICE_DOUBLE_FP_CONFIG) != 0,
      .memory_bytes = bytes(CL_DEVICE_GLOBAL_MEM_SIZE),
      .limits = {.group_size = static_cast<int>(std::min<size_t>(
                     Query<size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE), 1024)),
                 .group_count = std::numeric_limits<int32_t>::max(),
                 .local_bytes = bytes(CL_DEVICE_LOCAL_MEM_SIZE),
                 .bindings = 16,
                 .binding_bytes = bytes(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
                 .buffer_bytes = bytes(CL_DEVICE_MAX_MEM_ALLOC_SIZE)}};
  if (absl::StartsWith(QueryText(id, CL_DEVICE_VERSION), "OpenCL 3.0 CUDA") ||
      absl::StartsWith(QueryText(id, CL_DEVICE_VERSION), "OpenCL 1.2 CUDA")) {
    info.ptx_target = static_cast<int>(
        10 * Query<cl_uint>(id, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) +
        Query<cl_uint>(id, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV));
    DescribeAsOlder(info);
    if (info.ptx_target == 90) info.limits.local_bytes = kHopperLocalBytes;
  }
  const auto bus =
      Query<cl_device_pci_bus_info_khr>(id, CL_DEVICE_PCI_BUS_INFO_KHR);
  return {info,
          static_cast<int>(Query<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS)),
          std::bind_front(opencl::OpenDevice, id),
          (bus.pci_domain | bus.pci_bus | bus.pci_device) == 0
              ? ""
              : absl::StrCat(bus.pci_domain, ":", bus.pci_bus, ":",
                             bus.pci_device, ".", bus.pci_function)};
}

}  // namespace

std::vector<FoundDevice> FindOpenClDevices(std::vector<std::string>& problems) {
  if (const absl::Status status = opencl::LoadApi(); !status.ok()) {
    problems.push_back(absl::StrCat("OpenCL: ", status.message(), "."));
    return {};
  }
  cl_uint count = 0;
  Cl().clGetPlatformIDs(0, nullptr, &count);
  std::vector<cl_platform_id> platforms(count);
  Cl().clGetPlatformIDs(count, platforms.data(), nullptr);
  if (platforms.empty()) {
    problems.emplace_back(
        "OpenCL: the loader finds no driver in /etc/OpenCL/vendors. Install "
        "your GPU's, or PoCL (pocl-opencl-icd) to run on the CPU.");
  }
  std::vector<FoundDevice> found;
  for (cl_platform_id platform : platforms) {
    count = 0;
    Cl().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
    std::vector<cl_device_id> ids(count);
    Cl().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids.data(),
                        nullptr);
    for (cl_device_id id : ids) {
      FoundDevice device = Describe(id);
      const std::string version = QueryText(id, CL_DEVICE_VERSION);
      if (version < "OpenCL 1.2" ||
          Query<cl_bool>(id, CL_DEVICE_COMPILER_AVAILABLE) == CL_FALSE ||
          Query<cl_bool>(id, CL_DEVICE_AVAILABLE) == CL_FALSE) {
        problems.push_back(absl::StrCat(
            device.info.name, " (", version,
            ") is not an available OpenCL 1.2 device with a compiler. Update "
            "its driver, or try --device gles."));
      } else {
        found.push_back(std::move(device));
      }
    }
  }
  return found;
}

}  // namespace convd
