// Bytes over a Unix socket, with an optional file descriptor.
#ifndef CONVD_IPC_UNIX_SOCKET_H_
#define CONVD_IPC_UNIX_SOCKET_H_

#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>

#include <cstddef>
#include <span>
#include <string_view>

#include "ipc/file_descriptor.h"

namespace convd {

// The longest packet of convd/v1/local.proto.
inline constexpr size_t kLargestPacket = 64 << 10;

// Returns what sendmsg does. A descriptor `attachment` that is not negative
// goes with the first byte.
ssize_t SendWithDescriptor(int socket, std::string_view bytes, int attachment,
                           int flags = 0);

// Returns what recvmsg does. Sets `attachment` if a descriptor came too.
ssize_t ReceiveWithDescriptor(int socket, std::span<char> bytes,
                              FileDescriptor& attachment, int flags = 0);

// The abstract address of a client's socket: see ShareMemoryRequest.
class LocalAddress {
 public:
  explicit LocalAddress(std::string_view socket_name);

  const sockaddr* get() const {
    return reinterpret_cast<const sockaddr*>(&address_);
  }
  socklen_t size() const { return size_; }

 private:
  sockaddr_un address_{.sun_family = AF_UNIX};
  socklen_t size_ = offsetof(sockaddr_un, sun_path);
};

}  // namespace convd

#endif  // CONVD_IPC_UNIX_SOCKET_H_
