// What one version of a named model has done since it was loaded.
#ifndef CONVD_SERVER_TELEMETRY_MODEL_STATISTICS_H_
#define CONVD_SERVER_TELEMETRY_MODEL_STATISTICS_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/mutex.h"
#include "server/telemetry/metrics.h"

namespace convd {

// The metrics, the protocol's statistics and `convd status` all read these
// numbers. Thread-safe.
class ModelStatistics {
 public:
  // Sums over `count` requests or batches.
  struct Work {
    int64_t count = 0;
    double transfer_seconds = 0;
    double compute_seconds = 0;
  };

  struct Totals {
    std::map<absl::StatusCode, int64_t> calls;
    metrics::Durations succeeded;
    double failed_seconds = 0;
    absl::Time last_call = absl::UnixEpoch();
    metrics::Durations queued;
    int64_t samples = 0;
    Work requests;  // Each request counts the whole time of its batch.
    Work batches;
    std::map<int64_t, Work> batches_by_samples;  // Of the first few sizes.
  };

  // `label` names the model in the log.
  explicit ModelStatistics(std::string label) : label_(std::move(label)) {}

  // Logs a failure too, unless it has just logged another.
  void RecordCall(const absl::Status& status, double seconds);
  void RecordQueueTime(double seconds);
  void RecordBatch(const metrics::BatchTimes& batch, int64_t samples);

  Totals totals() const;

 private:
  const std::string label_;
  mutable Mutex mutex_;
  Totals totals_ ABSL_GUARDED_BY(mutex_);
  absl::Time last_logged_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace convd

#endif  // CONVD_SERVER_TELEMETRY_MODEL_STATISTICS_H_
