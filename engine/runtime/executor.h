// The device thread. It gives jobs their buffers and prepared weights, and
// takes their slices in turn, so that a long job holds up no other. A job keeps
// to one lane, so its transfers and small kernels overlap the other lane's
// work.
#ifndef CONVD_ENGINE_RUNTIME_EXECUTOR_H_
#define CONVD_ENGINE_RUNTIME_EXECUTOR_H_

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <limits>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "common/mutex.h"
#include "engine/runtime/task.h"
#include "engine/runtime/weight_cache.h"

namespace convd {

// The timestamps that the schedule asked for.
using JobResult = absl::StatusOr<std::vector<int64_t>>;

struct JobTimes {
  double device_seconds = 0;  // While it had the device, transfers included.
  double transfer_seconds = 0;
};

// An output of one job that stays on the device, for later jobs to read. Only
// the device thread touches `buffer`.
struct DeviceTensor {
  BufferHandle buffer;
};

struct Job {
  std::shared_ptr<const Executable> executable;
  std::shared_ptr<const Model> model;  // Holds the constants.
  std::vector<Pieces> inputs;
  std::vector<std::span<std::byte>> outputs;
  Schedule schedule;  // Empty only prepares the weights.
  std::shared_ptr<const std::atomic<bool>> cancelled;
  std::function<void(JobResult)> done;  // Must not block.
  std::shared_ptr<JobTimes> times;      // If set, it is filled in.
  // It ran out of memory once, so it runs with nothing else on the device.
  bool alone = false;
  // By the index of an input or an output. Each may be null, or left out.
  std::vector<std::shared_ptr<DeviceTensor>> device_inputs;
  std::vector<std::shared_ptr<DeviceTensor>> device_outputs;
};

struct ExecutorOptions {
  int64_t weight_cache_bytes = 0;
  int64_t idle_bytes = 0;    // Pooled between jobs.
  int64_t active_bytes = 0;  // For jobs that run together. One always may.
  int64_t limit_bytes = std::numeric_limits<int64_t>::max();  // For all.
};

// Callers submit jobs from any thread, into a queue that `mutex_` guards. The
// executor's own thread is the only one that touches the device. In a loop, it
// admits waiting jobs while their memory fits, queues the next slice of each
// active job, waits for the oldest slice, and calls `done` for the jobs that
// have finished.
class Executor {
 public:
  Executor(Device& device, const ExecutorOptions& options);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor() { Stop(); }

  // Thread-safe.
  void Submit(Job job);
  JobResult SubmitAndWait(Job job);
  // Any thread may drop it, while the executor lasts.
  std::shared_ptr<DeviceTensor> NewDeviceTensor();
  // A job is due within a moment: an idle device thread wakes for it now.
  void Wake();
  // Cancels all jobs, those still to come too.
  void Stop();

  const DeviceMemory& memory() const { return memory_; }
  const WeightCache& weights() const { return weights_; }
  // For how long there has been work but no progress. Thread-safe.
  std::chrono::duration<double> Stall() const;

 private:
  using Clock = std::chrono::steady_clock;

  // A job, or the preparation of an entry that jobs wait for.
  struct Active {
    Job job;
    std::shared_ptr<Prepared> prepares;
    std::vector<std::shared_ptr<Prepared>> needs;
    std::optional<Task> task;
    absl::Status status;
    int64_t bytes = 0;
    int slices_in_flight = 0;
    int lane = 0;
    bool timed = false;  // Nothing may run beside it.
  };
  struct Slice {
    Active* owner;
    std::unique_ptr<DeviceEvent> event;
    double estimated_us;
    Clock::time_point queued;
  };

  void Serve();
  // It lets go of `lock` while it waits.
  void AwaitWork(MutexLock& lock) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FreeDropped();
  // False once the executor has stopped and nothing is left.
  bool Admit();
  absl::Status Start(Active& active);
  void StartPreparation(const Job& job, const CompiledPreparation& preparation,
                        const std::shared_ptr<Prepared>& entry);
  absl::Status Bind(Active& active, const CompiledProgram& compiled,
                    Schedule schedule);
  absl::StatusOr<BufferHandle> Acquire(const Active& active, int64_t bytes);
  absl::StatusOr<BufferHandle> Counters(int lane);
  absl::Status Interruption(const Job& job) const;
  bool HasRoom() const;
  int QuietestLane() const;
  // Whether its next slice and one in flight would spoil a timing.
  bool WouldDisturb(const Active& active) const;
  void QueueSlices();
  // Fails a job whose queued work could not be waited for by an event.
  void FailUnwaited(Active& active, const absl::Status& failure);
  // True if a job arrives, and can be queued, before `slice` is done.
  bool AwaitArrival(const Slice& slice);
  void FinishSlice();
  void Retire();

  Device& device_;
  const int64_t active_budget_;
  DeviceMemory memory_;
  WeightCache weights_;

  // The buffers of device tensors that are gone, for the device thread to free.
  Mutex dropped_mutex_;
  std::vector<BufferHandle> dropped_ ABSL_GUARDED_BY(dropped_mutex_);

  // Only the device thread uses these.
  absl::Status attached_;
  std::array<BufferHandle, kLanes> counters_;
  std::list<Active> active_;  // The next to take a turn comes first.
  std::deque<Slice> in_flight_;
  Clock::time_point last_finish_;

  mutable Mutex mutex_;
  std::condition_variable arrived_;
  std::deque<Job> waiting_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> fresh_ = false;  // A job has come since the last Admit.
  bool woken_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<Clock::time_point> last_progress_
      ABSL_GUARDED_BY(mutex_);  // Unset while idle.
  std::atomic<bool> stopped_ = false;
  std::jthread thread_;
};

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_EXECUTOR_H_
