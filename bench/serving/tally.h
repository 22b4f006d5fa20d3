// What the load generators share: their options, their clock and their counts.
#ifndef CONVD_BENCH_SERVING_TALLY_H_
#define CONVD_BENCH_SERVING_TALLY_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "grpcpp/support/status.h"

namespace convd {

inline constexpr char kRunMethod[] = "/convd.v1.ConvService/Run";
// The deadline of each call.
inline constexpr std::chrono::seconds kPatience(120);

struct LoadOptions {
  int port = 0;  // On 127.0.0.1.
  std::string request;
  int callers = 1;
  double seconds = 1;  // After a warm-up of a quarter as long.
};

// Of the calls that ended in the measured time.
struct LoadResult {
  std::vector<double> latencies_us;  // Of those that succeeded, sorted.
  int64_t refused = 0;               // RESOURCE_EXHAUSTED.
  int64_t failed = 0;                // Any other error, in the warm-up too.
  std::string last_error;
  std::string last_reply;
};

// A thread with a connection of its own, and its share of the callers.
struct Lane {
  int index = 0;
  int of = 1;
  int callers = 1;
};

// Thread-safe. Its time starts when it is made.
class Tally {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Tally(const LoadOptions& options) : options_(options) {}

  // Runs all lanes at once. Each returns its last good reply, if it had one.
  LoadResult Run(const std::function<std::string(const Lane&)>& lane);

  void Record(Clock::time_point sent, const grpc::Status& status);

  Clock::time_point After(double seconds) const;
  // When the last call may be sent.
  Clock::time_point end() const { return end_; }

 private:
  const LoadOptions& options_;
  const Clock::time_point start_ = Clock::now();
  const Clock::time_point measuring_ = After(0.25 * options_.seconds);
  const Clock::time_point end_ = After(1.25 * options_.seconds);
  std::mutex mutex_;
  LoadResult result_;
};

}  // namespace convd

#endif  // CONVD_BENCH_SERVING_TALLY_H_
