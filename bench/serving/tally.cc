#include "bench/serving/tally.h"

#include <algorithm>
#include <future>
#include <utility>

namespace convd {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr int kMostLanes = 16;

}  // namespace

LoadResult Tally::Run(const std::function<std::string(const Lane&)>& lane) {
  const int count = std::min(options_.callers, kMostLanes);
  std::vector<std::future<std::string>> lanes;
  lanes.reserve(count);
  for (int index = 0; index < count; ++index) {
    lanes.push_back(
        std::async(std::launch::async, lane,
                   Lane{index, count, (options_.callers + index) / count}));
  }
  for (auto& running : lanes) {
    std::string reply = running.get();
    if (!reply.empty()) result_.last_reply = std::move(reply);
  }
  std::ranges::sort(result_.latencies_us);
  return result_;
}

void Tally::Record(Clock::time_point sent, const grpc::Status& status) {
  const auto now = Clock::now();
  const bool measured = measuring_ <= now && now < end_;
  const std::scoped_lock lock(mutex_);
  if (status.ok()) {
    if (measured)
      result_.latencies_us.push_back(1e6 * Seconds(now - sent).count());
  } else if (status.error_code() == grpc::StatusCode::RESOURCE_EXHAUSTED) {
    result_.refused += measured ? 1 : 0;
  } else {
    ++result_.failed;
    result_.last_error = status.error_message();
  }
}

Tally::Clock::time_point Tally::After(double seconds) const {
  return start_ + std::chrono::duration_cast<Clock::duration>(Seconds(seconds));
}

}  // namespace convd
