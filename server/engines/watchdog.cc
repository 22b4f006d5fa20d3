#include "server/engines/watchdog.h"

#include <algorithm>
#include <utility>

#include "common/status_macros.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

using ipc::v1::Reply;
using std::chrono::ceil;
using std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

// Silence is counted in ticks, so that a pause of the whole machine is no hang.
constexpr int kTicksInTimeout = 4;
// Compiling and opening a device get this many timeouts. So does work on a CPU
// driver, which compiles as it launches.
constexpr int kSlowFactor = 10;

void WriteLog(const ipc::v1::Log& log) {
  spdlog::log(static_cast<spdlog::level::level_enum>(log.level()), "engine: {}",
              log.text());
}

}  // namespace

absl::Status StatusOf(const Reply& reply) {
  return {static_cast<absl::StatusCode>(reply.code()), reply.message()};
}

absl::StatusOr<Reply> OpenEngine(Channel& channel, const ipc::v1::Open& open,
                                 std::chrono::duration<double> timeout) {
  ipc::v1::Request request;
  *request.mutable_open() = open;
  channel.Send(request);
  Reply reply;
  do {
    if (reply.has_log()) WriteLog(reply.log());
    if (!channel.Await(ceil<milliseconds>(kSlowFactor * timeout))) {
      return absl::DeadlineExceededError("the engine hung as it opened it");
    }
    if (!channel.Receive(reply)) return absl::AbortedError("no reply");
  } while (reply.has_log());
  RETURN_IF_ERROR(StatusOf(reply));
  return reply;
}

std::string Listen(Channel& channel, const ListenOptions& options) {
  const auto tick = ceil<milliseconds>(options.timeout / kTicksInTimeout);
  const double slow_seconds = kSlowFactor * options.timeout.count();
  int unanswered = 0;
  for (auto next_tick = Clock::now() + tick;;) {
    if (Clock::now() >= next_tick) {
      if (unanswered++ == kTicksInTimeout)
        return "stopped answering (--engine-timeout)";
      ipc::v1::Request ping;
      ping.mutable_ping();
      channel.Send(ping);
      options.on_tick();
      next_tick = Clock::now() + tick;
    }
    const auto wait = ceil<milliseconds>(next_tick - Clock::now());
    if (!channel.Await(std::max(wait, milliseconds(0)))) continue;
    Reply reply;
    if (!channel.Receive(reply)) return "";
    if (reply.has_log()) {
      WriteLog(reply.log());
      continue;
    }
    if (!reply.has_counters()) {  // The answer to Wake.
      channel.Spin();
      continue;
    }
    if (reply.has_stalls()) unanswered = 0;
    if (reply.stalls().compiler_seconds() > slow_seconds ||
        reply.stalls().device_seconds() >
            (options.is_gpu ? options.timeout.count() : slow_seconds)) {
      return "made no progress (--engine-timeout)";
    }
    if (auto fault = options.deliver(std::move(reply)))
      return *std::move(fault);
  }
}

}  // namespace convd
