#include "bench/serving/calls.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "bench/serving/tally.h"
#include "common/status_macros.h"

namespace convd {
namespace {

// Calls for `seconds`, and at least once for each request.
absl::StatusOr<CallsResult> CallFor(const client::Model& model,
                                    const CallsOptions& options,
                                    double seconds) {
  const int count = options.requests.runs_size();
  client::Tensors outputs(count);
  std::vector<double> gaps_us;
  const absl::Time start = absl::Now();
  absl::Time last = start;
  int sent = 0;
  const auto source = [&]() -> std::optional<client::Tensor> {
    if (sent >= count && last - start >= absl::Seconds(seconds)) return {};
    return options.requests.runs(sent++ % count).inputs(0);
  };
  const auto sink = [&](client::Tensor output) {
    outputs[gaps_us.size() % count] = std::move(output);
    const absl::Time now = absl::Now();
    gaps_us.push_back(absl::ToDoubleMicroseconds(now - last));
    last = now;
    return absl::OkStatus();
  };
  if (options.window > 0) {
    RETURN_IF_ERROR(model.Map(source, sink, options.window));
  } else {
    while (std::optional<client::Tensor> input = source()) {
      ASSIGN_OR_RETURN(client::Tensor output, model.Run(*std::move(input)));
      RETURN_IF_ERROR(sink(std::move(output)));
    }
  }
  std::ranges::sort(gaps_us);
  CallsResult result{
      .calls_per_second = sent / absl::ToDoubleSeconds(last - start),
      .median_us = gaps_us[gaps_us.size() / 2]};
  for (const client::Tensor& output : outputs) {
    *result.replies.add_outcomes()->mutable_response()->add_outputs() = output;
  }
  return result;
}

}  // namespace

client::Model ModelOf(const v1::RunRequest& request, const std::string& address,
                      bool shared_memory) {
  v1::Model info;
  info.set_id(request.model().id());
  return client::Client(address, {.timeout = absl::FromChrono(kPatience),
                                  .retries = 0,
                                  .shared_memory = shared_memory})
      .ById(std::move(info));
}

absl::StatusOr<CallsResult> TimeCalls(const CallsOptions& options) {
  const client::Model model =
      ModelOf(options.requests.runs(0), options.address, options.shared_memory);
  RETURN_IF_ERROR(CallFor(model, options, options.seconds / 2).status());
  return CallFor(model, options, options.seconds);
}

}  // namespace convd
