// The process's Prometheus metrics. Thread-safe. No label holds a caller's
// text.
#ifndef CONVD_SERVER_TELEMETRY_METRICS_H_
#define CONVD_SERVER_TELEMETRY_METRICS_H_

#include <cstdint>
#include <string>
#include <string_view>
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
};
void ObserveBatch(const BatchTimes& batch);

// A value that its owner keeps. It is a counter if its name ends in "_total".
struct Reading {
  std::string name;
  std::string help;
  int64_t value = 0;
  std::string device;  // A label, unless it is empty.
};

// All that was counted, and `readings`, in Prometheus's text format.
std::string Render(const std::vector<Reading>& readings);

}  // namespace convd::metrics

#endif  // CONVD_SERVER_TELEMETRY_METRICS_H_
