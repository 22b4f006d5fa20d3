#include "server/run_chunked.h"

#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "server/grpc_call.h"

namespace convd {
namespace {

// Small enough for a caller's cache, and for it to reuse one chunk's memory.
constexpr size_t kChunkBytes = 1 << 20;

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

// It reads, runs and writes, one step at a time, so it needs no lock. Once a
// step has started, another thread may end it and delete the reactor.
class Reactor final : public RunChunkedReactor {
 public:
  Reactor(grpc::CallbackServerContext* context, Handlers& handlers)
      : context_(*context), handlers_(handlers) {
    StartRead(&message_);
  }

 private:
  struct Upload {
    v1::RunRequest head;
    std::vector<absl::Cord> data;  // Of each input, so far.
    int64_t bytes = 0;
    Admission::Ticket ticket;
  };

  void OnReadDone(bool ok) override {
    const absl::Status status = ok ? Join() : Run();
    if (!status.ok()) {
      Fail(status);
    } else if (ok) {
      StartRead(&message_);
    }
  }

  void OnWriteDone(bool ok) override {
    replies_.pop_front();
    if (ok && !replies_.empty()) return StartWrite(&replies_.front());
    Finish(ok ? grpc::Status::OK : grpc::Status::CANCELLED);
  }

  void OnCancel() override { cancelled_->Fire(); }
  void OnDone() override { delete this; }

  absl::Status Join() {
    const auto bytes = static_cast<int64_t>(message_.has_chunk()
                                                ? message_.chunk().data().size()
                                                : message_.SpaceUsedLong());
    if (!upload_ && message_.has_head()) {
      upload_ = {.head = std::move(*message_.mutable_head())};
      for (const v1::Tensor& input : upload_->head.inputs()) {
        upload_->data.push_back(input.data());
      }
    } else if (upload_ && message_.has_chunk()) {
      const v1::Chunk& chunk = message_.chunk();
      if (chunk.index() >= upload_->data.size()) {
        return absl::InvalidArgumentError(
            absl::StrCat("chunk.index is ", chunk.index(), ", but head has ",
                         upload_->data.size(), " inputs"));
      }
      upload_->data[chunk.index()].Append(chunk.data());
    } else {
      return Disorder();
    }
    upload_->bytes += bytes;
    upload_->ticket.reset();
    ASSIGN_OR_RETURN(upload_->ticket, handlers_.AdmitChunks(upload_->bytes));
    return absl::OkStatus();
  }

  absl::Status Run() {
    if (context_.IsCancelled()) {
      return absl::CancelledError("the stream was cancelled");
    }
    if (!upload_) return Disorder();
    v1::RunRequest request = std::move(upload_->head);
    for (int index = 0; index < request.inputs_size(); ++index) {
      request.mutable_inputs(index)->set_data(upload_->data[index]);
    }
    upload_.reset();
    message_.Clear();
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
    return handlers_.Run(request, {.cancelled = cancelled_, .done = done});
  }

  static absl::Status Disorder() {
    return absl::InvalidArgumentError(
        "the first message must have a head, and each other a chunk");
  }

  CallRecord Record() const { return {&context_, "RunChunked"}; }

  void Fail(const absl::Status& status) {
    upload_.reset();  // The caller's next request may need its room.
    Finish(Record().End(status));
  }

  grpc::CallbackServerContext& context_;
  Handlers& handlers_;
  const std::shared_ptr<Event> cancelled_ = std::make_shared<Event>();
  v1::RunChunkedRequest message_;
  std::optional<Upload> upload_;
  std::deque<v1::RunChunkedResponse> replies_;
  Admission::Ticket unread_;
};

}  // namespace

RunChunkedReactor* StartRunChunked(grpc::CallbackServerContext* context,
                                   Handlers& handlers) {
  return new Reactor(context, handlers);
}

}  // namespace convd
