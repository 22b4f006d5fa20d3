#include "server/engines/stuck_engines.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

// On a wedged device every new engine may get stuck, and each holds memory.
constexpr size_t kMostStuckEngines = 3;

}  // namespace

void StuckEngines::Add(
    std::shared_ptr<EngineProcess> process,
    std::vector<std::shared_ptr<const SharedRegion>> regions) {
  spdlog::error("engine pid {} is stuck in the kernel", process->pid());
  process->channel().Close();
  engines_.push_back({std::move(process), std::move(regions)});
}

void StuckEngines::Reap() {
  std::erase_if(engines_, [](const Stuck& stuck) {
    if (!stuck.process->KillAndReap(std::chrono::milliseconds(0))) return false;
    spdlog::info("the stuck engine pid {} has ended", stuck.process->pid());
    return true;
  });
}

absl::Status StuckEngines::CheckRoomForAnother() {
  Reap();
  if (engines_.size() < kMostStuckEngines) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat(engines_.size(),
                   " of its engines are stuck in the kernel; reset the "
                   "device or restart the host"));
}

}  // namespace convd
