#include "ipc/spawn.h"

#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "ipc/channel.h"

namespace convd {
namespace {

// As exec takes them, with a null at the end.
std::vector<char*> PointersTo(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

}  // namespace

std::vector<std::string> Environment() {
  std::vector<std::string> variables;
  for (char** next = environ; *next != nullptr; ++next)
    variables.emplace_back(*next);
  return variables;
}

absl::StatusOr<Child> Spawn(std::vector<std::string> command,
                            std::vector<std::string> environment) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot make a socket for an engine");
  }
  Child child{.socket = FileDescriptor(ends[0])};
  const FileDescriptor theirs(ends[1]);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), kEngineSocket);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

  const int error =
      posix_spawn(&child.pid, command[0].c_str(), &actions, &attributes,
                  PointersTo(command).data(), PointersTo(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    return absl::ErrnoToStatus(error,
                               absl::StrCat("cannot start ", command[0]));
  return child;
}

}  // namespace convd
