#include "bench/serving/load.h"

#include <chrono>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"

namespace convd {
namespace {

using Clock = Tally::Clock;

struct Call {
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
  grpc::ByteBuffer reply;
  grpc::Status status;
  Clock::time_point sent = Clock::now();
};

std::string RunLane(const LoadOptions& options, const Lane& lane,
                    Tally& tally) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  grpc::GenericStub stub(
      grpc::CreateCustomChannel(absl::StrCat("127.0.0.1:", options.port),
                                grpc::InsecureChannelCredentials(), arguments));
  const grpc::Slice bytes(options.request);
  const grpc::ByteBuffer request(&bytes, 1);
  grpc::CompletionQueue queue;
  grpc::ByteBuffer last_reply;
  for (int open = 0; open > 0 || Clock::now() < tally.end();) {
    void* tag = nullptr;
    bool ok = false;
    if (open < lane.callers && Clock::now() < tally.end()) {
      auto* call = new Call;
      call->context.set_deadline(std::chrono::system_clock::now() + kPatience);
      call->reader =
          stub.PrepareUnaryCall(&call->context, kRunMethod, request, &queue);
      call->reader->StartCall();
      call->reader->Finish(&call->reply, &call->status, call);
      ++open;
    } else if (open > 0 && queue.Next(&tag, &ok)) {
      const std::unique_ptr<Call> call(static_cast<Call*>(tag));
      tally.Record(call->sent, call->status);
      if (call->status.ok()) last_reply.Swap(&call->reply);
      --open;
    }
  }
  grpc::Slice reply;
  if (!last_reply.Valid() || !last_reply.DumpToSingleSlice(&reply).ok())
    return "";
  return {reply.begin(), reply.end()};
}

}  // namespace

LoadResult GenerateLoad(const LoadOptions& options) {
  Tally tally(options);
  return tally.Run(
      [&](const Lane& lane) { return RunLane(options, lane, tally); });
}

}  // namespace convd
