// The process's Prometheus metrics. Thread-safe. The only text of a user's in
// a label is the name of a model that exists.
#ifndef CONVD_SERVER_TELEMETRY_METRICS_H_
#define CONVD_SERVER_TELEMETRY_METRICS_H_

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"

namespace convd::metrics {

// `method` must come from a fixed set.
void CountCall(std::string_view method, absl::StatusCode code, double seconds);
void ObserveQueueTime(double seconds);

struct BatchTimes {
  int64_t requests = 0;
  double transfer_seconds = 0;
  double device_seconds = 0;
  double compute_seconds = 0;  // On the device, without the transfers.
};
void ObserveBatch(const BatchTimes& batch);

inline constexpr auto kSecondsBuckets =
    std::to_array<double>({1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025,
                           0.05, 0.1, 0.25, 1, 2.5, 10, 60});

// A histogram as plain data. Not thread-safe.
struct Durations {
  void Observe(double seconds);

  int64_t count = 0;
  double sum = 0;
  // Not cumulative. The last has what is past every bound.
  std::array<int64_t, kSecondsBuckets.size() + 1> buckets{};
};

using Labels = std::map<std::string, std::string>;

// A value that its owner keeps. A number is a counter if its name ends in
// "_total".
struct Reading {
  std::string name;
  std::string help;
  std::variant<int64_t, double, Durations> value;
  Labels labels;
};

// All that was counted, and `readings`, in Prometheus's text format.
std::string Render(const std::vector<Reading>& readings);

}  // namespace convd::metrics

#endif  // CONVD_SERVER_TELEMETRY_METRICS_H_
