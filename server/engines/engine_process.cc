#include "server/engines/engine_process.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"

namespace convd {

std::filesystem::path EngineProgram() {
  return std::filesystem::read_symlink("/proc/self/exe")
      .replace_filename("convd-engine");
}

absl::StatusOr<std::shared_ptr<EngineProcess>> EngineProcess::Spawn() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot make a socket for an engine");
  }
  FileDescriptor ours(ends[0]);
  const FileDescriptor theirs(ends[1]);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), kEngineSocket);
  // In a session of its own, it outlasts a Ctrl-C while the server drains.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

  std::string program = EngineProgram();
  std::string command = "serve";
  const std::array<char*, 3> argv = {program.data(), command.data(), nullptr};
  pid_t pid = 0;
  const int error = posix_spawn(&pid, program.c_str(), &actions, &attributes,
                                argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    return absl::ErrnoToStatus(error, absl::StrCat("cannot start ", program));
  return std::shared_ptr<EngineProcess>(
      new EngineProcess(pid, std::move(ours)));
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
