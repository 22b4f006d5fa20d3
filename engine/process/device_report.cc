#include "engine/process/device_report.h"

#include <sys/utsname.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "engine/device/device.h"
#include "engine/device/discovery.h"
#include "engine/runtime/device_check.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

void PrintDevice(const DeviceInfo& device) {
  absl::PrintF("%-9s %s  %s (%s, driver %s, %d MiB%s)%s\n", device.id,
               device.is_gpu ? "GPU" : "CPU", device.name, device.vendor,
               device.driver, device.memory_bytes >> 20,
               device.memory_is_assumed ? " assumed" : "",
               device.keeps_nan ? "" : "; loses NaN and infinity");
}

void PrintNotes(const Discovery& found) {
  for (const std::string& problem : found.problems)
    absl::PrintF("note: %s\n", problem);
  if (found.devices.empty()) absl::PrintF("No usable device.\n");
}

void PrintLimits(const DeviceInfo& device) {
  const DeviceLimits& limits = device.limits;
  absl::PrintF(
      "  %d compute units, %d work items in a group, %d bytes of local memory, "
      "%d bindings of %d MiB",
      device.speed.compute_units, limits.group_size, limits.local_bytes,
      limits.bindings, limits.binding_bytes >> 20);
  if (device.ptx_target > 0) absl::PrintF(", sm_%d", device.ptx_target);
  absl::PrintF("\n");
}

// Returns how many checks failed.
int CheckDevice(const std::string& spec) {
  const auto device = OpenDevice(spec);
  if (!device.ok()) {
    absl::PrintF("%s: FAILED: %s\n", spec, device.status().message());
    return 1;
  }
  PrintDevice((*device)->info());
  PrintLimits((*device)->info());
  int failures = 0;
  const auto starts = [](const std::string& what) {
    absl::PrintF("  %s: ", what);
    static_cast<void>(std::fflush(stdout));
  };
  const auto ends = [&](const absl::Status& outcome) {
    absl::PrintF("%s%s\n", outcome.ok() ? "ok" : "FAILED: ", outcome.message());
    failures += outcome.ok() ? 0 : 1;
  };
  CheckEveryAlgorithm(**device, {starts, ends});
  return failures;
}

}  // namespace

int PrintDevices() {
  const Discovery found = DiscoverDevices();
  for (const DeviceInfo& device : found.devices) PrintDevice(device);
  PrintNotes(found);
  if (found.devices.empty()) return EXIT_FAILURE;
  const DeviceInfo& first = found.devices.front();
  absl::PrintF("--device auto takes %s.\n",
               first.is_gpu ? absl::StrJoin(PhysicalGpus(), ", ") : first.id);
  return EXIT_SUCCESS;
}

int CheckDevices(std::string_view spec) {
  spdlog::set_level(spdlog::level::err);  // The report has the warnings' text.
  utsname host{};
  uname(&host);
  absl::PrintF("%s %s %s\n", host.sysname, host.release, host.machine);
  std::vector<std::string> specs = {std::string(spec)};
  if (spec.empty()) {
    const Discovery found = DiscoverDevices();
    PrintNotes(found);
    specs.clear();
    for (const DeviceInfo& device : found.devices) specs.push_back(device.id);
  }
  int failures = 0;
  for (const std::string& one : specs) failures += CheckDevice(one);
  if (specs.empty()) return EXIT_FAILURE;
  absl::PrintF(
      "%s\n",
      failures == 0
          ? "All checks passed."
          : absl::StrFormat(
                "%d failed. The server runs no plan that fails its check.",
                failures));
  return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace convd
