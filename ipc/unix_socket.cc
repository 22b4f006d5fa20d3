#include "ipc/unix_socket.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <string>

namespace convd {
namespace {

struct alignas(cmsghdr) Control {
  std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

}  // namespace

ssize_t SendWithDescriptor(int socket, std::string_view bytes, int attachment,
                           int flags) {
  iovec part{.iov_base = const_cast<char*>(bytes.data()),
             .iov_len = bytes.size()};
  msghdr header{.msg_iov = &part, .msg_iovlen = 1};
  Control control;
  if (attachment >= 0) {
    header.msg_control = control.bytes.data();
    header.msg_controllen = control.bytes.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_len = CMSG_LEN(sizeof attachment);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &attachment, sizeof attachment);
  }
  return TEMP_FAILURE_RETRY(sendmsg(socket, &header, flags | MSG_NOSIGNAL));
}

ssize_t ReceiveWithDescriptor(int socket, std::span<char> bytes,
                              FileDescriptor& attachment, int flags) {
  iovec part{.iov_base = bytes.data(), .iov_len = bytes.size()};
  Control control;
  msghdr header{.msg_iov = &part,
                .msg_iovlen = 1,
                .msg_control = control.bytes.data(),
                .msg_controllen = control.bytes.size()};
  const ssize_t received =
      TEMP_FAILURE_RETRY(recvmsg(socket, &header, flags | MSG_CMSG_CLOEXEC));
  if (received > 0 && CMSG_FIRSTHDR(&header) != nullptr) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&header)), sizeof fd);
    attachment = FileDescriptor(fd);
  }
  return received;
}

LocalAddress::LocalAddress(std::string_view socket_name) {
  // The path's first byte stays 0, which makes the address abstract.
  const std::string name = "convd-" + std::string(socket_name);
  size_ += 1 + name.copy(address_.sun_path + 1, sizeof address_.sun_path - 1);
}

}  // namespace convd
