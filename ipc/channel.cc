#include "ipc/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>

#include "common/scheduling.h"
#include "ipc/unix_socket.h"

namespace convd {
namespace {

// A descriptor `fd` that is not negative goes with the first byte.
bool WriteAll(int socket, std::string_view bytes, int fd) {
  while (!bytes.empty()) {
    const ssize_t sent = SendWithDescriptor(socket, bytes, fd);
    if (sent < 0) return false;
    bytes.remove_prefix(sent);
    fd = -1;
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
  const MutexLock lock(mutex_);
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

bool Channel::ReadFrame(int flags) {
  auto& [bytes, received, attachment] = incoming_;
  while (received < bytes.size()) {
    const ssize_t count = ReceiveWithDescriptor(
        socket_.get(), std::span(bytes).subspan(received), attachment, flags);
    if (count <= 0) return count == 0 || errno != EAGAIN;
    received += count;
    if (received == sizeof(uint32_t)) {
      uint32_t length = 0;
      std::memcpy(&length, bytes.data(), sizeof length);
      bytes.resize(sizeof length + length);
    }
  }
  return true;
}

bool Channel::Receive(google::protobuf::MessageLite& message,
                      FileDescriptor* attachment) {
  ReadFrame(0);
  if (incoming_.received < incoming_.bytes.size()) return false;
  Incoming frame = std::exchange(incoming_, {});
  if (attachment != nullptr) *attachment = std::move(frame.attachment);
  return message.ParseFromString(
      std::string_view(frame.bytes).substr(sizeof(uint32_t)));
}

bool Channel::Await(std::chrono::milliseconds timeout) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + timeout;
  while (!ReadFrame(MSG_DONTWAIT)) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) return false;
    pollfd socket{.fd = socket_.get(), .events = POLLIN};
    poll(&socket, 1, static_cast<int>(left.count()));
  }
  return true;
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
    MutexLock lock(mutex_);
    const auto has_frame = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return !frames_.empty();
    };
    if (!queued_.wait(lock, stop, has_frame)) return;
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
