#include "server/engines/engine_process.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "ipc/spawn.h"

namespace convd {

std::filesystem::path EngineProgram() {
  return std::filesystem::read_symlink("/proc/self/exe")
      .replace_filename("convd-engine");
}

absl::StatusOr<std::shared_ptr<EngineProcess>> EngineProcess::Spawn() {
  ASSIGN_OR_RETURN(Child child, convd::Spawn({EngineProgram(), "serve"}));
  return std::shared_ptr<EngineProcess>(
      new EngineProcess(child.pid, std::move(child.socket)));
}

EngineProcess::EngineProcess(pid_t pid, FileDescriptor socket)
    : pid_(pid), channel_(std::move(socket)) {}

void EngineProcess::Lend(const SharedRegion& region) {
  // Held while sending, so that no other thread's request overtakes the region.
  const MutexLock lock(mutex_);
  if (!lent_.insert(region.handle()).second) return;
  ipc::v1::Request request;
  *request.mutable_lend() = region.BeginLending();
  channel_.Send(request, region.memory());
  region.ended().Subscribe([weak = weak_from_this(), handle = region.handle()] {
    if (const auto process = weak.lock()) process->Release(handle);
  });
}

void EngineProcess::Release(uint64_t handle) {
  ipc::v1::Request request;
  request.set_release(handle);
  channel_.Send(request);
  const MutexLock lock(mutex_);
  lent_.erase(handle);
}

std::optional<EngineProcess::End> EngineProcess::KillAndReap(
    std::chrono::milliseconds timeout) const {
  kill(pid_, SIGKILL);
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  int status = 0;
  while (waitpid(pid_, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() >= deadline) return std::nullopt;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  if (WIFSIGNALED(status)) {
    return End{WTERMSIG(status),
               absl::StrCat("ended with signal ", WTERMSIG(status))};
  }
  return End{0, absl::StrCat("ended with exit status ", WEXITSTATUS(status))};
}

}  // namespace convd
