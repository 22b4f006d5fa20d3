// The reading side of an RPC whose one request arrives as a stream of chunks.
#ifndef CONVD_SERVER_RPC_UPLOAD_REACTOR_H_
#define CONVD_SERVER_RPC_UPLOAD_REACTOR_H_

#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "common/status_macros.h"
#include "server/base/event.h"
#include "server/rpc/stall_timer.h"
#include "server/rpc/stream_reactor.h"

namespace convd {

// The first `Message` makes an `Upload`, which holds a place in the queue.
// Later ones are appended to it, and must keep coming, or the call times out.
// When the client closes its side, the subclass processes the upload.
//
// A cancellation or a revoked token ends the call at once while it is being
// read. After that the subclass finishes the call, and learns of those events
// from `aborted` and CheckNotAborted.
//
// Reads end on gRPC's threads, while the stall timer and the token file's
// thread may end the call at any moment. Whichever clears `reading_` first is
// the one to finish the call. Begin and Append run under `mutex_`; Process and
// Fail do not.
template <typename Base, typename Message, typename Upload>
class UploadReactor : public StreamReactor<Base> {
 public:
  using StreamReactor<Base>::StreamReactor;

 protected:
  const std::shared_ptr<Event>& aborted() const { return aborted_; }

  absl::Status CheckNotAborted() const {
    const MutexLock lock(mutex_);
    RETURN_IF_ERROR(abort_status_);
    return this->context().IsCancelled() ? Cancelled() : absl::OkStatus();
  }

 private:
  // A stream with no message is treated as one with an empty message.
  virtual absl::StatusOr<Upload> Begin(Message first) = 0;
  virtual absl::Status Append(const Message& message, Upload& upload) = 0;
  // Must not block. If it returns OK, the subclass must finish the call.
  virtual absl::Status Process(Upload upload) = 0;
  // Finishes the call with an error.
  virtual void Fail(const absl::Status& status) = 0;

  static absl::Status Cancelled() {
    return absl::CancelledError("the stream was cancelled");
  }

  void StartFirstRead() final { this->StartRead(&message_); }

  void OnReadDone(bool ok) final {
    MutexLock lock(mutex_);
    if (!reading_) return;
    absl::Status status;
    // The message is freed before the next is read: it holds gRPC's buffers.
    if (ok) status = Take(std::exchange(message_, {}));
    if (!ok && !upload_) status = Take(Message());
    if (ok && status.ok()) return this->StartRead(&message_);
    std::optional<Upload> upload = StopReading();
    lock.unlock();
    if (const absl::Status abort = CheckNotAborted(); !abort.ok()) {
      status = abort;
    }
    if (status.ok() && upload) status = Process(*std::move(upload));
    upload.reset();  // The caller's next request may need its room.
    if (!status.ok()) Fail(status);
  }

  absl::Status Take(Message message) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (upload_) {
      stall_timer_->AddReceived(message.ByteSizeLong());
      return Append(message, *upload_);
    }
    ASSIGN_OR_RETURN(upload_, Begin(std::move(message)));
    stall_timer_ =
        StallTimer::Start(this->handlers().limits().chunk_timeout_seconds,
                          this->WeakCall(&UploadReactor::FailIfReading));
    return absl::OkStatus();
  }

  std::optional<Upload> StopReading() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    reading_ = false;
    stall_timer_.reset();
    return std::exchange(upload_, std::nullopt);
  }

  void FailIfReading(const absl::Status& status) {
    MutexLock lock(mutex_);
    if (!reading_) return;
    StopReading();
    lock.unlock();
    Fail(status);
  }

  void OnCancel() final { Abort(Cancelled()); }

  void Abort(const absl::Status& status) final {
    {
      const MutexLock lock(mutex_);
      abort_status_.Update(status);
    }
    FailIfReading(status);
    aborted_->Fire();
  }

  const std::shared_ptr<Event> aborted_ = std::make_shared<Event>();
  Message message_;  // gRPC owns it while a read is pending.

  mutable Mutex mutex_;
  bool reading_ ABSL_GUARDED_BY(mutex_) = true;
  absl::Status abort_status_ ABSL_GUARDED_BY(mutex_);
  std::optional<Upload> upload_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<StallTimer> stall_timer_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace convd

#endif  // CONVD_SERVER_RPC_UPLOAD_REACTOR_H_
