// convd-engine: the only program that loads a GPU driver. `convd` starts it.
#include <fcntl.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdlib>
#include <string_view>

#include "absl/strings/str_format.h"
#include "engine/process/compiler_pool.h"
#include "engine/process/device_report.h"
#include "engine/process/session.h"
#include "ipc/channel.h"
#include "spdlog/sinks/callback_sink.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

FileDescriptor SocketToParent() {
  // The closed socket says the same, but not to a thread stuck in a driver.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  fcntl(kEngineSocket, F_SETFD, FD_CLOEXEC);  // Drivers start compilers.
  return FileDescriptor(kEngineSocket);
}

[[noreturn]] void Compile(std::string_view device_id,
                          std::string_view description) {
  Channel channel(SocketToParent());
  spdlog::set_level(spdlog::level::off);
  ServeCompiles(device_id, description, channel);
  std::_Exit(EXIT_SUCCESS);
}

[[noreturn]] void Serve() {
  Channel channel(SocketToParent());
  // The server writes the log, so that it has one format.
  spdlog::set_default_logger(spdlog::callback_logger_mt(
      "engine", [&](const spdlog::details::log_msg& message) {
        ipc::v1::Reply reply;
        reply.mutable_log()->set_level(message.level);
        reply.mutable_log()->set_text(
            std::string_view(message.payload.data(), message.payload.size()));
        channel.Send(reply);
      }));
  Session session(channel);
  session.Serve();
  // An engine holds only caches, and a driver's teardown may hang.
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace
}  // namespace convd

int main(int argc, char** argv) {
  const std::string_view command = argc >= 2 ? argv[1] : "";
  if (command == "devices") return convd::PrintDevices();
  if (command == "check" && argc == 3) return convd::CheckDevices(argv[2]);
  if (command == "serve") convd::Serve();
  if (command == "compile" && argc == 4) convd::Compile(argv[2], argv[3]);
  absl::FPrintF(stderr,
                "convd starts this program itself: run `convd serve`\n");
  return EXIT_FAILURE;
}
