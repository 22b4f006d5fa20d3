#include "server/telemetry/model_statistics.h"

#include "absl/time/clock.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

// Callers choose the sizes of batches, and how often their calls fail.
constexpr size_t kMostBatchSizes = 64;
constexpr absl::Duration kLogInterval = absl::Seconds(10);

void Add(const metrics::BatchTimes& batch, int64_t count,
         ModelStatistics::Work& work) {
  work.count += count;
  work.transfer_seconds += count * batch.transfer_seconds;
  work.compute_seconds += count * batch.compute_seconds;
}

}  // namespace

void ModelStatistics::RecordCall(const absl::Status& status, double seconds) {
  const absl::Time now = absl::Now();
  MutexLock lock(mutex_);
  ++totals_.calls[status.code()];
  totals_.last_call = now;
  if (status.ok()) return totals_.succeeded.Observe(seconds);
  totals_.failed_seconds += seconds;
  if (absl::IsCancelled(status) || now < last_logged_ + kLogInterval) return;
  last_logged_ = now;
  lock.unlock();
  spdlog::warn("a call of {} failed with {}: {}", label_,
               absl::StatusCodeToString(status.code()), status.message());
}

void ModelStatistics::RecordQueueTime(double seconds) {
  const MutexLock lock(mutex_);
  totals_.queued.Observe(seconds);
}

void ModelStatistics::RecordBatch(const metrics::BatchTimes& batch,
                                  int64_t samples) {
  const MutexLock lock(mutex_);
  totals_.samples += samples;
  Add(batch, batch.requests, totals_.requests);
  Add(batch, 1, totals_.batches);
  auto& by_samples = totals_.batches_by_samples;
  if (by_samples.size() < kMostBatchSizes || by_samples.contains(samples))
    Add(batch, 1, by_samples[samples]);
}

ModelStatistics::Totals ModelStatistics::totals() const {
  const MutexLock lock(mutex_);
  return totals_;
}

}  // namespace convd
