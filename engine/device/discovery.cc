#include "engine/device/discovery.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/device/backend.h"
#include "engine/device/speed.h"

namespace convd {
namespace {

// llvmpipe silently ends all loops once an invocation has made 65,535 rounds,
// under GLES and under Mesa's OpenCL alike.
constexpr int64_t kLlvmpipeLoopIterations = 65'000;

struct Vendor {
  std::string_view pci_id;
  std::string_view name;  // As it appears in a driver's vendor or device name.
  std::string_view mesa_driver;  // As RUSTICL_ENABLE takes it.
  std::string_view advice;
};

constexpr auto kVendors = std::to_array<Vendor>({
    {"0x10de", "NVIDIA", "nouveau",
     "Install NVIDIA's driver, and check that /etc/OpenCL/vendors/nvidia.icd "
     "holds the line libnvidia-opencl.so.1. A container also needs the GPU "
     "passed in, with the compute capability."},
    {"0x1002", "AMD", "radeonsi",
     "Install ROCm's OpenCL runtime or Mesa, and add this user to the group "
     "render."},
    {"0x8086", "Intel", "iris",
     "Install intel-opencl-icd or Mesa, and add this user to the group "
     "render."},
});

std::string FirstWord(const std::filesystem::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

// Names each GPU on the PCI bus whose vendor no driver spoke for.
void ReportIdleGpus(Discovery& discovery) {
  std::set<std::string> present;
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator("/sys/bus/pci/devices", ignored)) {
    if (FirstWord(entry.path() / "class").starts_with("0x03")) {
      present.insert(FirstWord(entry.path() / "vendor"));
    }
  }
  for (const Vendor& vendor : kVendors) {
    const auto serves = [&](const DeviceInfo& device) {
      return device.is_gpu &&
             (absl::StrContains(device.vendor + device.name, vendor.name) ||
              (vendor.name == "AMD" &&
               device.vendor.starts_with("Advanced Micro")));
    };
    if (present.contains(std::string(vendor.pci_id)) &&
        std::ranges::none_of(discovery.devices, serves)) {
      discovery.problems.push_back(absl::StrCat(
          "An ", vendor.name, " GPU is present, but no OpenCL or GLES driver ",
          "offers it. ", vendor.advice));
    }
  }
}

bool IsGpu(const FoundDevice& device) { return device.info.is_gpu; }

// Loads only the drivers that `spec` can mean; all of them if it is empty.
std::vector<FoundDevice> Find(std::string_view spec,
                              std::vector<std::string>& problems) {
  std::vector<FoundDevice> all;
  for (const auto& [name, find] : {std::pair{"opencl", &FindOpenClDevices},
                                   std::pair{"gles", &FindGlesDevices}}) {
    const bool wanted = spec == "auto" ? std::ranges::none_of(all, IsGpu)
                                       : spec.empty() || spec.starts_with(name);
    if (!wanted) continue;
    std::vector<FoundDevice> found = find(problems);
    std::ranges::stable_partition(found, IsGpu);
    for (int index = 0; FoundDevice& device : found) {
      device.info.id = absl::StrCat(name, ":", index++);
      device.info.speed = SpeedOf(device.info, device.compute_units);
      if (absl::StrContains(device.info.name, "llvmpipe")) {
        device.info.limits.loop_iterations = kLlvmpipeLoopIterations;
      }
      all.push_back(std::move(device));
    }
  }
  std::ranges::stable_partition(all, IsGpu);
  return all;
}

}  // namespace

std::optional<std::string> OpenClAdvice(std::span<const DeviceInfo> devices) {
  if (std::ranges::any_of(devices, [](const DeviceInfo& device) {
        return device.is_gpu && device.backend == Backend::kOpenCl;
      })) {
    return std::nullopt;
  }
  for (const DeviceInfo& device : devices) {
    if (!device.is_gpu || !absl::StrContains(device.driver, "Mesa")) continue;
    for (const Vendor& vendor : kVendors) {
      if (!absl::StrContains(device.vendor + device.name, vendor.name))
        continue;
      return absl::StrCat(
          device.name,
          " is offered only through GLES. For OpenCL, which convd prefers, "
          "install Mesa's rusticl (mesa-opencl-icd) and set RUSTICL_ENABLE=",
          vendor.mesa_driver, ".");
    }
  }
  return std::nullopt;
}

Discovery DiscoverDevices() {
  Discovery discovery;
  for (const FoundDevice& device : Find("", discovery.problems)) {
    discovery.devices.push_back(device.info);
  }
  ReportIdleGpus(discovery);
  if (const auto advice = OpenClAdvice(discovery.devices))
    discovery.problems.push_back(*advice);
  return discovery;
}

std::vector<std::string> PhysicalGpus() {
  std::vector<std::string> ids;
  std::vector<std::string> problems;
  std::set<std::string> addresses;
  for (const FoundDevice& device : Find("auto", problems)) {
    if (IsGpu(device) && (device.bus_address.empty() ||
                          addresses.insert(device.bus_address).second)) {
      ids.push_back(device.info.id);
    }
  }
  return ids;
}

absl::StatusOr<std::shared_ptr<Device>> OpenDevice(std::string_view spec) {
  std::vector<std::string> problems;
  for (const FoundDevice& device : Find(spec, problems)) {
    if (spec == "auto" || device.info.id == spec ||
        device.info.id == absl::StrCat(spec, ":0")) {
      return device.open(device.info);
    }
  }
  problems.emplace_back("`convd devices` lists what there is.");
  return absl::NotFoundError(absl::StrCat("there is no device \"",
                                          absl::CHexEscape(spec), "\". ",
                                          absl::StrJoin(problems, " ")));
}

}  // namespace convd
