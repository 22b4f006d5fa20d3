#include "bench/serving/load.h"

#include <future>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "bench/serving/calls.h"

namespace convd {
namespace {

using Clock = Tally::Clock;

// Returns its last good reply, if it had one.
std::string Call(const client::Model& model, const client::Tensors& inputs,
                 Tally& tally) {
  client::Tensors last;
  for (auto sent = Clock::now(); sent < tally.end(); sent = Clock::now()) {
    absl::StatusOr<client::Tensors> outputs = model.Run(inputs);
    tally.Record(sent, {static_cast<grpc::StatusCode>(outputs.status().code()),
                        std::string(outputs.status().message())});
    if (outputs.ok()) last = *std::move(outputs);
  }
  v1::RunResponse reply;
  reply.mutable_outputs()->Add(last.begin(), last.end());
  return reply.SerializeAsString();
}

std::string RunLane(const LoadOptions& options, const Lane& lane,
                    Tally& tally) {
  v1::RunRequest request;
  if (!request.ParseFromString(options.request)) return "";
  const client::Model model =
      ModelOf(request, absl::StrCat("127.0.0.1:", options.port),
              /*shared_memory=*/false);
  const client::Tensors inputs(request.inputs().begin(),
                               request.inputs().end());
  std::vector<std::future<std::string>> callers(lane.callers);
  for (auto& caller : callers) {
    caller = std::async(std::launch::async,
                        [&] { return Call(model, inputs, tally); });
  }
  return callers[0].get();
}

}  // namespace

LoadResult GenerateLoad(const LoadOptions& options) {
  Tally tally(options);
  return tally.Run(
      [&](const Lane& lane) { return RunLane(options, lane, tally); });
}

}  // namespace convd
