#include "server/run_chunked.h"

#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "grpcpp/alarm.h"
#include "server/grpc_call.h"
#include "server/seconds.h"

namespace convd {
namespace {

// Small enough for a caller's cache, and for it to reuse one chunk's memory.
constexpr int64_t kChunkBytes = 1 << 20;

// The messages share the bytes of `response`.
std::deque<v1::RunChunkedResponse> Cut(v1::RunResponse response) {
  std::deque<v1::RunChunkedResponse> messages(1);
  for (int index = 0; index < response.outputs_size(); ++index) {
    const absl::Cord& data = response.outputs(index).data();
    for (size_t at = 0; at < data.size(); at += kChunkBytes) {
      v1::Chunk& chunk = *messages.emplace_back().mutable_chunk();
      chunk.set_index(index);
      chunk.set_data(data.Subcord(at, kChunkBytes));
    }
    response.mutable_outputs(index)->clear_data();
  }
  *messages.front().mutable_head() = std::move(response);
  return messages;
}

// It reads, runs and writes, one step at a time. Only the alarm runs beside
// them, and only acts while there is an upload.
class Reactor final : public RunChunkedReactor {
 public:
  static Reactor* Start(grpc::CallbackServerContext& context,
                        Handlers& handlers) {
    const auto reactor = std::make_shared<Reactor>(context, handlers);
    reactor->self_ = reactor;
    reactor->StartRead(&reactor->message_);
    return reactor.get();
  }

  Reactor(grpc::CallbackServerContext& context, Handlers& handlers)
      : context_(context), handlers_(handlers) {}

 private:
  void OnReadDone(bool ok) override {
    std::unique_lock lock(mutex_);
    if (expired_) return;
    // The message goes before the next comes: it holds gRPC's buffers.
    absl::Status status =
        ok ? Take(std::exchange(message_, {})) : absl::OkStatus();
    if (ok && status.ok()) return StartRead(&message_);
    std::optional<RunUpload> upload = std::exchange(upload_, std::nullopt);
    lock.unlock();
    if (!ok) status = upload ? Run(*std::move(upload)) : Disorder();
    upload.reset();  // The caller's next request may need its room.
    if (!status.ok()) Fail(status);
  }

  void OnWriteDone(bool ok) override {
    replies_.pop_front();
    if (ok && !replies_.empty()) return StartWrite(&replies_.front());
    Finish(ok ? grpc::Status::OK : grpc::Status::CANCELLED);
  }

  void OnCancel() override { cancelled_->Fire(); }
  void OnDone() override { std::exchange(self_, nullptr).reset(); }

  absl::Status Take(const v1::RunChunkedRequest& message) {
    if (upload_ && message.has_chunk()) {
      return upload_->Append(message.chunk().index(), message.chunk().data());
    }
    if (upload_ || !message.has_head()) return Disorder();
    ASSIGN_OR_RETURN(upload_, handlers_.BeginRun(message.head()));
    SetAlarm(upload_->received_bytes() + kChunkBytes);
    return absl::OkStatus();
  }

  // A head alone takes a place in the queue, so the rest must keep coming.
  void SetAlarm(int64_t due_bytes) {
    alarm_ = std::make_unique<grpc::Alarm>();
    alarm_->Set(std::chrono::system_clock::now() +
                    Milliseconds(handlers_.chunk_timeout_seconds()),
                [weak = std::weak_ptr(self_), due_bytes](bool rang) {
                  if (const auto reactor = weak.lock(); reactor && rang) {
                    reactor->OnAlarm(due_bytes);
                  }
                });
  }

  void OnAlarm(int64_t due_bytes) {
    std::unique_lock lock(mutex_);
    if (!upload_) return;
    if (const int64_t bytes = upload_->received_bytes(); bytes >= due_bytes) {
      return SetAlarm(bytes + kChunkBytes);
    }
    expired_ = true;
    upload_.reset();
    lock.unlock();
    Fail(absl::DeadlineExceededError(absl::StrCat(
        "the request neither ended nor brought another MiB in ",
        handlers_.chunk_timeout_seconds(), " s, which is --chunk-timeout")));
  }

  absl::Status Run(RunUpload upload) {
    if (context_.IsCancelled()) {
      return absl::CancelledError("the stream was cancelled");
    }
    ASSIGN_OR_RETURN(QueuedRun run, std::move(upload).Finish());
    // As for Run, the time counts neither transfer.
    const auto done =
        [this, record = Record()](absl::StatusOr<v1::RunResponse> result) {
          const absl::Status status =
              result.ok() ? AdmitReply(handlers_, context_, *result, unread_)
                          : result.status();
          if (!status.ok()) return Fail(status);
          record.End(status);
          replies_ = Cut(*std::move(result));
          StartWrite(&replies_.front());
        };
    handlers_.QueueRun(std::move(run), {.cancelled = cancelled_, .done = done});
    return absl::OkStatus();
  }

  static absl::Status Disorder() {
    return absl::InvalidArgumentError(
        "the first message must have a head, and each other a chunk");
  }

  CallRecord Record() const { return {&context_, "RunChunked"}; }
  void Fail(const absl::Status& status) { Finish(Record().End(status)); }

  grpc::CallbackServerContext& context_;
  Handlers& handlers_;
  std::shared_ptr<Reactor> self_;  // Until gRPC is done with it.
  const std::shared_ptr<Event> cancelled_ = std::make_shared<Event>();
  v1::RunChunkedRequest message_;
  std::deque<v1::RunChunkedResponse> replies_;
  Admission::Ticket unread_;

  std::mutex mutex_;
  std::optional<RunUpload> upload_;
  std::unique_ptr<grpc::Alarm> alarm_;
  bool expired_ = false;
};

}  // namespace

RunChunkedReactor* StartRunChunked(grpc::CallbackServerContext* context,
                                   Handlers& handlers) {
  return Reactor::Start(*context, handlers);
}

}  // namespace convd
