#include "server/rpc/run_stream.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "server/rpc/grpc_call.h"
#include "server/rpc/stream_reactor.h"

namespace convd {
namespace {

// Enough requests to fill batches, unless they are large.
constexpr size_t kWindow = 64;
constexpr size_t kWindowBytes = 16 << 20;
constexpr size_t kSmallestWindow = 2;

class Reactor final : public StreamReactor<RunStreamReactor> {
 public:
  using StreamReactor::StreamReactor;

 private:
  struct Slot {
    size_t bytes = 0;  // Of the request, and of the reply once it is there.
    std::shared_ptr<Event> cancelled = std::make_shared<Event>();
    std::optional<absl::StatusOr<v1::RunResponse>> result;
    Admission::Ticket unread;
  };

  void StartFirstRead() override { StartRead(&request_); }

  void OnReadDone(bool ok) override {
    std::unique_lock lock(mutex_);
    reading_ = false;
    more_to_read_ = ok;
    if (ok) unstarted_ = true;
    Advance(lock);
  }

  void OnWriteDone(bool ok) override {
    std::unique_lock lock(mutex_);
    writing_ = false;
    slots_.pop_front();
    if (!ok) status_.Update(absl::CancelledError("the stream broke"));
    Advance(lock);
  }

  void OnCancel() override {
    Abort(absl::CancelledError("the stream was cancelled"));
  }

  void Abort(const absl::Status& status) override {
    std::unique_lock lock(mutex_);
    status_.Update(status);
    Advance(lock);
  }

  bool HasRoom() const {
    size_t bytes = 0;
    for (const Slot& slot : slots_) bytes += slot.bytes;
    return slots_.size() < window_ &&
           (slots_.size() < kSmallestWindow || bytes < kWindowBytes);
  }

  // Hands `request_` to the handlers, without the lock.
  void Start(std::unique_lock<std::mutex>& lock) {
    unstarted_ = false;
    starting_ = true;
    Slot& slot = slots_.emplace_back(request_.ByteSizeLong());
    const auto done = [this, &slot](absl::StatusOr<v1::RunResponse> result) {
      const absl::Status room =
          result.ok() ? AdmitReply(handlers(), context(), *result, slot.unread)
                      : absl::OkStatus();
      if (!room.ok()) result = room;
      std::unique_lock done_lock(mutex_);
      if (result.ok()) slot.bytes += result->ByteSizeLong();
      slot.result = std::move(result);
      Advance(done_lock);
    };
    Call<v1::RunResponse> call{.cancelled = slot.cancelled, .done = done};
    const bool alone = slots_.size() == 1;
    lock.unlock();
    absl::Status status = token().Authorize(request_);
    if (status.ok()) status = handlers().runs().Run(request_, std::move(call));
    const bool again = !alone && RetryHint(status);
    if (!again) request_.Clear();  // An idle stream would hold its tensors.
    lock.lock();
    starting_ = false;
    if (again) {
      // The stream's own requests may be what fills the queue, so it slows
      // down.
      slots_.pop_back();
      unstarted_ = true;
      window_ = std::max<size_t>(slots_.size(), 1);
    } else if (!status.ok()) {
      slot.result = status;
    } else {
      window_ = std::min(window_ + 1, kWindow);
    }
  }

  // Starts whatever can start. It finishes only when every handler has called
  // back, because that lets gRPC delete the reactor.
  void Advance(std::unique_lock<std::mutex>& lock) {
    while (status_.ok() && unstarted_ && HasRoom()) Start(lock);
    while (!writing_ && !slots_.empty()) {
      const auto& result = slots_.front().result;
      if (!result.has_value()) break;
      status_.Update(result->status());
      if (status_.ok()) {
        writing_ = true;
        StartWrite(&**result);
      } else {
        slots_.pop_front();
      }
    }
    if (status_.ok() && more_to_read_) {
      if (!reading_ && !unstarted_ && !starting_) {
        reading_ = true;
        StartRead(&request_);
      }
    } else if (slots_.empty()) {
      if (starting_ || std::exchange(finished_, true)) return;
      const grpc::Status status = record_.End(status_);
      lock.unlock();
      Finish(status);
    } else if (!status_.ok()) {
      // A cancelled request may call back at once.
      std::vector<std::shared_ptr<Event>> events;
      events.reserve(slots_.size());
      for (const Slot& slot : slots_) events.push_back(slot.cancelled);
      lock.unlock();
      for (const auto& event : events) event->Fire();
    }
  }

  const CallRecord record_{&context(), "RunStream"};
  v1::RunRequest request_;
  std::mutex mutex_;
  std::deque<Slot> slots_;
  size_t window_ = kWindow;
  absl::Status status_;
  // `request_` is being read, then waits for room, then is being started.
  bool reading_ = true;
  bool unstarted_ = false;
  bool starting_ = false;
  bool more_to_read_ = true;
  bool writing_ = false;
  bool finished_ = false;
};

}  // namespace

RunStreamReactor* StartRunStream(grpc::CallbackServerContext* context,
                                 Handlers& handlers, Tokens& tokens) {
  return Reactor::Launch<Reactor>("RunStream", *context, handlers, tokens);
}

}  // namespace convd
