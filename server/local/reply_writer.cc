#include "server/local/reply_writer.h"

#include <utility>

#include "ipc/unix_socket.h"

namespace convd {

ReplyWriter::ReplyWriter(int socket)
    : socket_(socket),
      thread_([this](const std::stop_token& stop) { WriteQueue(stop); }) {}

void ReplyWriter::Expect() {
  const MutexLock lock(mutex_);
  ++unwritten_;
}

void ReplyWriter::Send(v1::LocalReply reply,
                       std::shared_ptr<const SharedMemory> attachment) {
  v1::ServerPacket message;
  *message.add_replies() = std::move(reply);
  Packet packet{message.SerializeAsString(), std::move(attachment)};
  const MutexLock lock(mutex_);
  if (unwritten_ == 1 && Write(packet, MSG_DONTWAIT)) {
    unwritten_ = 0;
    written_.notify_all();
    return;
  }
  // Two serialized messages, joined, are one message with the replies of both.
  if (Packet* last = queue_.empty() ? nullptr : &queue_.back();
      last != nullptr && !last->attachment && !packet.attachment &&
      last->bytes.size() + packet.bytes.size() <= kLargestPacket) {
    last->bytes += packet.bytes;
    ++last->replies;
    return;
  }
  queue_.push_back(std::move(packet));
  queued_.notify_one();
}

void ReplyWriter::AwaitAtMost(size_t count) {
  MutexLock lock(mutex_);
  while (unwritten_ > count) written_.wait(lock);
}

bool ReplyWriter::Write(const Packet& packet, int flags) const {
  const int attachment = packet.attachment ? packet.attachment->fd() : -1;
  return SendWithDescriptor(socket_, packet.bytes, attachment, flags) >= 0;
}

void ReplyWriter::WriteQueue(const std::stop_token& stop) {
  const auto has_packet = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !queue_.empty();
  };
  MutexLock lock(mutex_);
  while (queued_.wait(lock, stop, has_packet)) {
    Packet packet = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    if (!Write(packet, 0)) shutdown(socket_, SHUT_RDWR);
    packet.attachment.reset();  // It may be unmapped, which takes time.
    lock.lock();
    unwritten_ -= packet.replies;
    written_.notify_all();
  }
}

}  // namespace convd
