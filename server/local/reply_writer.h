// Writes the replies of one local connection.
#ifndef CONVD_SERVER_LOCAL_REPLY_WRITER_H_
#define CONVD_SERVER_LOCAL_REPLY_WRITER_H_

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <memory>
#include <string>
#include <thread>

#include "common/mutex.h"
#include "convd/v1/local.pb.h"
#include "ipc/shared_memory.h"

namespace convd {

// Replies come from threads that must not wait for a client, so they are queued
// for a thread of the writer's own. A reply joins the last packet of the queue
// if it fits, so the replies of a batch reach the client in a few packets. The
// only reply that a client waits for is written at once, to save that thread's
// waking. After a failed write the socket is shut down, and replies are
// dropped.
//
// Each reply is announced with Expect. That bounds the queue: the reader calls
// AwaitAtMost before it takes more requests. Thread-safe.
class ReplyWriter {
 public:
  // `socket` must outlive the writer. Throws if no thread can be started.
  explicit ReplyWriter(int socket);

  // Announces one later call of Send.
  void Expect();
  // `reply` must fit in a packet. `attachment` is the memfd that it speaks of.
  void Send(v1::LocalReply reply,
            std::shared_ptr<const SharedMemory> attachment = nullptr);

  // Waits until at most `count` replies are expected or unwritten.
  void AwaitAtMost(size_t count);

 private:
  struct Packet {
    std::string bytes;
    std::shared_ptr<const SharedMemory> attachment;
    size_t replies = 1;
  };

  bool Write(const Packet& packet, int flags) const;
  void WriteQueue(const std::stop_token& stop);

  const int socket_;
  Mutex mutex_;
  std::condition_variable_any queued_;
  std::condition_variable written_;
  std::deque<Packet> queue_ ABSL_GUARDED_BY(mutex_);
  size_t unwritten_ ABSL_GUARDED_BY(mutex_) = 0;  // Expected ones included.
  std::jthread thread_;
};

}  // namespace convd

#endif  // CONVD_SERVER_LOCAL_REPLY_WRITER_H_
