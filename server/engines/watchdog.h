// Reads an engine's channel, and notices when the engine hangs. Both functions
// pass the engine's log lines on to the server's log.
#ifndef CONVD_SERVER_ENGINES_WATCHDOG_H_
#define CONVD_SERVER_ENGINES_WATCHDOG_H_

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "convd/ipc/v1/ipc.pb.h"
#include "ipc/channel.h"

namespace convd {

absl::Status StatusOf(const ipc::v1::Reply& reply);

// Has a new engine open its device, and waits for the reply. ABORTED if the
// engine ends first.
absl::StatusOr<ipc::v1::Reply> OpenEngine(
    Channel& channel, const ipc::v1::Open& open,
    std::chrono::duration<double> timeout);

struct ListenOptions {
  std::chrono::duration<double> timeout;  // --engine-timeout
  bool is_gpu = false;
  // Takes each reply. Returns why the engine must be replaced, if it must.
  std::function<std::optional<std::string>(ipc::v1::Reply)> deliver;
  std::function<void()> on_tick;  // Runs with each ping.
};

// Pings the engine and delivers its replies until it must be replaced. Returns
// why, or an empty string if it closed the channel itself.
std::string Listen(Channel& channel, const ListenOptions& options);

}  // namespace convd

#endif  // CONVD_SERVER_ENGINES_WATCHDOG_H_
