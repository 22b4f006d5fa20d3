// A stream with one reply for each request, in order.
#ifndef CONVD_SERVER_RPC_ORDERED_STREAM_H_
#define CONVD_SERVER_RPC_ORDERED_STREAM_H_

#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/mutex.h"
#include "server/rpc/grpc_call.h"
#include "server/rpc/stream_reactor.h"

namespace convd {

// Reads requests ahead of their replies, up to a window, so that they can be
// batched. Results may arrive in any order, and are written in the order of
// their requests. The first result that is an error cancels the other
// requests, and ends the stream.
//
// gRPC's threads report reads and writes, any thread may deliver a result, and
// the token file's thread may abort the stream. Each of those events goes
// through Advance, the only function that takes `mutex_`.
template <typename Request, typename Response>
class OrderedStream
    : public StreamReactor<grpc::ServerBidiReactor<Request, Response>> {
 public:
  // `method` is as for CallRecord.
  OrderedStream(grpc::CallbackServerContext& context, Handlers& handlers,
                Tokens& tokens, std::string_view method)
      : OrderedStream::StreamReactor(context, handlers, tokens),
        record_(&context, method) {}

 private:
  // Enough requests to fill batches, unless they are large.
  static constexpr size_t kWindow = 64;
  static constexpr size_t kWindowBytes = 16 << 20;
  static constexpr size_t kSmallestWindow = 2;

  // Hands a request to the handlers, which may call back at once.
  virtual absl::Status Submit(const Request& request, Call<Response> call) = 0;
  // The result of a request that Submit has refused.
  virtual absl::StatusOr<Response> Refusal(const Request& /*request*/,
                                           const absl::Status& status) const {
    return status;
  }

  // A request, from its start until its reply has been written.
  struct OpenRun {
    size_t bytes = 0;  // Of the request, and of the reply once it is there.
    std::shared_ptr<Event> cancelled = std::make_shared<Event>();
    std::optional<absl::StatusOr<Response>> result;
    Admission::Ticket unread;
  };

  void StartFirstRead() override { this->StartRead(&request_); }

  void OnReadDone(bool ok) override {
    Advance([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      reading_ = false;
      more_to_read_ = ok;
      if (ok) unstarted_ = true;
    });
  }

  void OnWriteDone(bool ok) override {
    Advance([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      writing_ = false;
      runs_.pop_front();
      if (!ok) status_.Update(absl::CancelledError("the stream broke"));
    });
  }

  void OnResult(OpenRun& run, absl::StatusOr<Response> result) {
    const absl::Status room =
        result.ok()
            ? AdmitReply(this->handlers(), this->context(), *result, run.unread)
            : absl::OkStatus();
    if (!room.ok()) result = room;
    Advance([&] {
      if (result.ok()) run.bytes += result->ByteSizeLong();
      run.result = std::move(result);
    });
  }

  void OnCancel() override {
    Abort(absl::CancelledError("the stream was cancelled"));
  }

  void Abort(const absl::Status& status) override {
    Advance([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      status_.Update(status);
    });
  }

  bool HasRoom() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    size_t bytes = 0;
    for (const OpenRun& run : runs_) bytes += run.bytes;
    return runs_.size() < window_ &&
           (runs_.size() < kSmallestWindow || bytes < kWindowBytes);
  }

  // Once the stream has failed, results are dropped instead of written.
  void WriteNextReply() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    while (!writing_ && !runs_.empty()) {
      const auto& result = runs_.front().result;
      if (!result.has_value()) break;
      status_.Update(result->status());
      if (status_.ok()) {
        writing_ = true;
        this->StartWrite(&**result);
      } else {
        runs_.pop_front();
      }
    }
  }

  // Runs `record_event` under the lock, and then starts each run, write and
  // read that can start. The stream is finished only when every run has called
  // back, because gRPC may then delete the reactor.
  void Advance(absl::FunctionRef<void()> record_event)
      ABSL_LOCKS_EXCLUDED(mutex_) {
    MutexLock lock(mutex_);
    record_event();
    while (status_.ok() && unstarted_ && HasRoom()) {
      unstarted_ = false;
      starting_ = true;
      OpenRun& run = runs_.emplace_back(request_.ByteSizeLong());
      const bool alone = runs_.size() == 1;
      lock.unlock();
      const absl::Status status =
          Submit(request_, {.cancelled = run.cancelled,
                            .done = std::bind_front(&OrderedStream::OnResult,
                                                    this, std::ref(run))});
      const bool again = !alone && RetryHint(status);
      std::optional<absl::StatusOr<Response>> refusal;
      if (!again && !status.ok()) refusal = Refusal(request_, status);
      if (!again) request_.Clear();  // An idle stream would hold its tensors.
      lock.lock();
      starting_ = false;
      if (again) {
        // The stream's own requests may be what fills the queue, so it slows
        // down.
        runs_.pop_back();
        unstarted_ = true;
        window_ = std::max<size_t>(runs_.size(), 1);
      } else if (refusal) {
        run.result = std::move(refusal);
      } else {
        window_ = std::min(window_ + 1, kWindow);
      }
    }
    WriteNextReply();
    if (status_.ok() && more_to_read_) {
      if (!reading_ && !unstarted_ && !starting_) {
        reading_ = true;
        this->StartRead(&request_);
      }
    } else if (runs_.empty() && !starting_ && !std::exchange(finished_, true)) {
      const grpc::Status status = record_.End(status_);
      lock.unlock();
      return this->Finish(status);
    }
    std::vector<std::shared_ptr<Event>> to_cancel;
    if (!status_.ok()) {
      for (const OpenRun& run : runs_) to_cancel.push_back(run.cancelled);
    }
    lock.unlock();  // A cancelled request may call back at once.
    for (const auto& event : to_cancel) event->Fire();
  }

  const CallRecord record_;
  // gRPC owns it while `reading_`, and Advance while `starting_`.
  Request request_;
  Mutex mutex_;
  std::deque<OpenRun> runs_ ABSL_GUARDED_BY(mutex_);
  size_t window_ ABSL_GUARDED_BY(mutex_) = kWindow;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  // `request_` is being read, then waits for room, then is being started.
  bool reading_ ABSL_GUARDED_BY(mutex_) = true;
  bool unstarted_ ABSL_GUARDED_BY(mutex_) = false;
  bool starting_ ABSL_GUARDED_BY(mutex_) = false;
  bool more_to_read_ ABSL_GUARDED_BY(mutex_) = true;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  bool finished_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace convd

#endif  // CONVD_SERVER_RPC_ORDERED_STREAM_H_
