// Counts a call in the statistics of the named model that it runs.
#ifndef CONVD_SERVER_RUN_COUNTED_CALL_H_
#define CONVD_SERVER_RUN_COUNTED_CALL_H_

#include <chrono>
#include <memory>
#include <utility>

#include "server/base/seconds.h"
#include "server/run/call.h"
#include "server/telemetry/model_statistics.h"

namespace convd {

// Gives `handler` the call, and returns what that returns. The call is counted
// once, whether it is refused now or ends later. `statistics` may be null.
template <typename Response, typename Handler>
absl::Status Counted(const std::shared_ptr<ModelStatistics>& statistics,
                     Call<Response> call, const Handler& handler) {
  if (!statistics) return handler(std::move(call));
  const auto start = std::chrono::steady_clock::now();
  call.done = [statistics, start,
               done = std::move(call.done)](absl::StatusOr<Response> result) {
    statistics->RecordCall(result.status(), SecondsSince(start));
    done(std::move(result));
  };
  absl::Status status = handler(std::move(call));
  if (!status.ok()) statistics->RecordCall(status, SecondsSince(start));
  return status;
}

// For the first step of a call whose last is Counted. Returns what `step` does.
template <typename Step>
auto CountedIfRefused(const std::shared_ptr<ModelStatistics>& statistics,
                      const Step& step) {
  auto result = step();
  if (statistics && !result.ok()) statistics->RecordCall(result.status(), 0);
  return result;
}

}  // namespace convd

#endif  // CONVD_SERVER_RUN_COUNTED_CALL_H_
