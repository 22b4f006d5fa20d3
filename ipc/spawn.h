// Starts a process that is talked to over a socket.
#ifndef CONVD_IPC_SPAWN_H_
#define CONVD_IPC_SPAWN_H_

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ipc/file_descriptor.h"

namespace convd {

struct Child {
  pid_t pid = 0;  // The caller must reap it.
  FileDescriptor socket;
};

// A copy of this process's variables, as NAME=VALUE.
std::vector<std::string> Environment();

// `command` starts with the program's path. The child has the other end of the
// socket at kEngineSocket. In a session of its own, it outlasts a Ctrl-C while
// the server drains.
absl::StatusOr<Child> Spawn(
    std::vector<std::string> command,
    std::vector<std::string> environment = Environment());

}  // namespace convd

#endif  // CONVD_IPC_SPAWN_H_
