#include "common/wire/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

#include "common/scheduling.h"

namespace convd {
namespace {

struct alignas(cmsghdr) Control {
  std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

// A descriptor `fd` that is not negative goes with the first byte.
bool WriteAll(int socket, std::span<char> bytes, int fd) {
  while (!bytes.empty()) {
    iovec part{.iov_base = bytes.data(), .iov_len = bytes.size()};
    msghdr header{.msg_iov = &part, .msg_iovlen = 1};
    Control control;
    if (fd >= 0) {
      header.msg_control = control.bytes.data();
      header.msg_controllen = control.bytes.size();
      cmsghdr* rights = CMSG_FIRSTHDR(&header);
      rights->cmsg_len = CMSG_LEN(sizeof fd);
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    }
    const ssize_t sent =
        TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL));
    if (sent < 0) return false;
    bytes = bytes.subspan(sent);
    fd = -1;
  }
  return true;
}

bool ReadAll(int socket, std::span<std::byte> bytes,
             FileDescriptor* attachment) {
  while (!bytes.empty()) {
    iovec part{.iov_base = bytes.data(), .iov_len = bytes.size()};
    Control control;
    msghdr header{.msg_iov = &part, .msg_iovlen = 1};
    if (attachment != nullptr) {
      header.msg_control = control.bytes.data();
      header.msg_controllen = control.bytes.size();
    }
    const ssize_t received =
        TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));
    if (received <= 0) return false;
    if (attachment != nullptr && CMSG_FIRSTHDR(&header) != nullptr) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&header)), sizeof fd);
      *attachment = FileDescriptor(fd);
    }
    bytes = bytes.subspan(received);
  }
  return true;
}

}  // namespace

Channel::Channel(FileDescriptor socket)
    : socket_(std::move(socket)),
      writer_([this](const std::stop_token& stop) { WriteFrames(stop); }) {}

Channel::~Channel() { Close(); }

void Channel::Send(const google::protobuf::MessageLite& message,
                   std::shared_ptr<const SharedMemory> attachment) {
  std::string bytes(sizeof(uint32_t), '\0');
  if (!message.AppendToString(&bytes)) {
    Close();
    return;
  }
  const uint32_t length = bytes.size() - sizeof(uint32_t);
  std::memcpy(bytes.data(), &length, sizeof length);
  const std::scoped_lock lock(mutex_);
  if (frames_.empty() && !attachment) {
    // Waking the writer takes longer than the write.
    const ssize_t sent = send(socket_.get(), bytes.data(), bytes.size(),
                              MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent == std::ssize(bytes)) return;
    if (sent > 0) bytes.erase(0, sent);
  }
  frames_.push_back({std::move(bytes), std::move(attachment)});
  queued_.notify_one();
}

bool Channel::Receive(google::protobuf::MessageLite& message,
                      FileDescriptor* attachment) {
  uint32_t length = 0;
  if (!ReadAll(socket_.get(), std::as_writable_bytes(std::span(&length, 1)),
               attachment)) {
    return false;
  }
  std::string bytes(length, '\0');
  return ReadAll(socket_.get(), std::as_writable_bytes(std::span(bytes)),
                 nullptr) &&
         message.ParseFromString(bytes);
}

bool Channel::Await(std::chrono::milliseconds timeout) {
  pollfd socket{.fd = socket_.get(), .events = POLLIN};
  return poll(&socket, 1, static_cast<int>(timeout.count())) > 0;
}

void Channel::Spin() {
  const auto end = std::chrono::steady_clock::now() + kLongestSpin;
  while (!Await({}) && std::chrono::steady_clock::now() < end) {
    std::this_thread::yield();
  }
}

void Channel::Close() { shutdown(socket_.get(), SHUT_RDWR); }

void Channel::WriteFrames(const std::stop_token& stop) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (!queued_.wait(lock, stop, [this] { return !frames_.empty(); })) return;
    Frame frame = std::move(frames_.front());
    lock.unlock();
    if (!WriteAll(socket_.get(), frame.bytes,
                  frame.attachment ? frame.attachment->fd() : -1)) {
      Close();
    }
    lock.lock();
    frames_.pop_front();
    lock.unlock();  // Before the attachment is unmapped.
  }
}

}  // namespace convd
