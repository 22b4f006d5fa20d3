#include "server/rpc/run_chunked.h"

#include <deque>
#include <string>
#include <utility>

#include "common/status_macros.h"
#include "server/rpc/grpc_call.h"
#include "server/rpc/upload_reactor.h"

namespace convd {
namespace {

// Small enough for a caller's cache, and for it to reuse one chunk's memory.
constexpr int64_t kChunkBytes = 1 << 20;

// Cuts `response` into messages, which share its bytes.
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

// Reads the request, runs it, and then writes the reply.
class Reactor final : public UploadReactor<RunChunkedReactor,
                                           v1::RunChunkedRequest, RunUpload> {
 public:
  using UploadReactor::UploadReactor;

 private:
  absl::StatusOr<RunUpload> Begin(v1::RunChunkedRequest first) override {
    if (!first.has_head()) return Disorder();
    RETURN_IF_ERROR(token().Authorize(first.head()));
    return handlers().runs().BeginRun(first.head());
  }

  absl::Status Append(const v1::RunChunkedRequest& message,
                      RunUpload& upload) override {
    if (!message.has_chunk()) return Disorder();
    return upload.Append(message.chunk().index(), message.chunk().data());
  }

  absl::Status Process(RunUpload upload) override {
    ASSIGN_OR_RETURN(QueuedRun run, std::move(upload).Finish());
    // As for Run, the recorded time leaves out the upload and the download.
    const auto done =
        [this, record = Record()](absl::StatusOr<v1::RunResponse> result) {
          absl::Status status = CheckNotAborted();
          status.Update(result.status());
          if (status.ok()) {
            status = AdmitReply(handlers(), context(), *result, unread_);
          }
          if (!status.ok()) return Fail(status);
          record.End(status);
          replies_ = Cut(*std::move(result));
          StartWrite(&replies_.front());
        };
    handlers().runs().FinishRun(std::move(run),
                                {.cancelled = aborted(), .done = done});
    return absl::OkStatus();
  }

  void OnWriteDone(bool ok) override {
    replies_.pop_front();
    if (!ok) return Finish(grpc::Status::CANCELLED);
    if (replies_.empty()) return Finish(grpc::Status::OK);
    const absl::Status status = CheckNotAborted();
    if (status.ok()) return StartWrite(&replies_.front());
    // The call was counted before its reply was written.
    Finish({static_cast<grpc::StatusCode>(status.code()),
            std::string(status.message())});
  }

  static absl::Status Disorder() {
    return absl::InvalidArgumentError(
        "the first message must have a head, and each other a chunk");
  }

  CallRecord Record() const { return {&context(), "RunChunked"}; }
  void Fail(const absl::Status& status) override {
    Finish(Record().End(status));
  }

  std::deque<v1::RunChunkedResponse> replies_;
  Admission::Ticket unread_;
};

}  // namespace

RunChunkedReactor* StartRunChunked(grpc::CallbackServerContext* context,
                                   Handlers& handlers, Tokens& tokens) {
  return Reactor::Launch<Reactor>("RunChunked", *context, handlers, tokens);
}

}  // namespace convd
