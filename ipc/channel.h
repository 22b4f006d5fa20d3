// Messages over a Unix stream socket, each with an optional file descriptor.
#ifndef CONVD_IPC_CHANNEL_H_
#define CONVD_IPC_CHANNEL_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <stop_token>
#include <string>
#include <thread>

#include "common/mutex.h"
#include "google/protobuf/message_lite.h"
#include "ipc/file_descriptor.h"
#include "ipc/shared_memory.h"

namespace convd {

// Where an engine finds its end of the socket.
inline constexpr int kEngineSocket = 3;

// A frame is a 32-bit length in host order, then the message.
class Channel {
 public:
  explicit Channel(FileDescriptor socket);
  ~Channel();  // Drops what was not yet sent.

  // Thread-safe, keeps order, and never waits for the peer, which may be hung.
  // A failure closes the channel, which Receive reports.
  void Send(const google::protobuf::MessageLite& message,
            std::shared_ptr<const SharedMemory> attachment = nullptr);

  // Waits for a message; false once the channel is closed. For one thread.
  bool Receive(google::protobuf::MessageLite& message,
               FileDescriptor* attachment = nullptr);

  // Waits up to `timeout` for a whole message, or for the channel to close.
  // After true, Receive returns at once. A peer that stops in the middle of a
  // frame gives false, and a later call resumes that frame.
  bool Await(std::chrono::milliseconds timeout);

  // Keeps the thread awake for a message that is due within a moment.
  void Spin();

  // Thread-safe. Wakes Receive on both sides.
  void Close();

 private:
  struct Frame {
    std::string bytes;
    std::shared_ptr<const SharedMemory> attachment;
  };

  // The frame that is being received.
  struct Incoming {
    std::string bytes = std::string(sizeof(uint32_t), '\0');
    size_t received = 0;
    FileDescriptor attachment;
  };

  // Reads into `incoming_`, with these flags of recvmsg. Returns whether the
  // frame is complete or the channel has closed.
  bool ReadFrame(int flags);
  void WriteFrames(const std::stop_token& stop);

  FileDescriptor socket_;
  Incoming incoming_;  // Only the receiving thread uses it.
  Mutex mutex_;
  std::condition_variable_any queued_;
  std::deque<Frame> frames_
      ABSL_GUARDED_BY(mutex_);  // The first stays until it is all written.
  std::jthread writer_;
};

}  // namespace convd

#endif  // CONVD_IPC_CHANNEL_H_
