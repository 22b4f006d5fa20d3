#include "engine/runtime/executor.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <future>
#include <utility>

#include "common/scheduling.h"
#include "common/status_macros.h"
#include "engine/plan/verify.h"
#include "engine/runtime/timing_lock.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

constexpr size_t kMaxActive = 16;
// One slice runs while the next is queued behind it. Short ones go deeper, so
// that the device outlasts a pause of this thread on a busy host.
constexpr size_t kSlicesInFlight = 2;
constexpr size_t kShortSlicesInFlight = 8;
constexpr double kShortUs = 10'000;
// A wait for the device is deaf to new jobs, so slices are polled: a CPU
// driver's only from this length on.
constexpr double kPolledSliceUs = 200;
constexpr int kPollsPerSlice = 32;

int64_t BytesOf(const Job& job) {
  if (job.schedule.empty()) return 0;
  const Program& program = job.executable->program;
  return program.BytesOf(Role::kInput) + program.BytesOf(Role::kOutput) +
         job.executable->scratch.bytes();
}

bool IsTimed(const Schedule& schedule) {
  return std::ranges::count(schedule, kTimestamp) > 0;
}

DeviceTensor* Find(const std::vector<std::shared_ptr<DeviceTensor>>& tensors,
                   int index) {
  return index < std::ssize(tensors) ? tensors[index].get() : nullptr;
}

}  // namespace

Executor::Executor(Device& device, const ExecutorOptions& options)
    : device_(device),
      active_budget_(options.active_bytes),
      memory_(device, options.idle_bytes, options.limit_bytes),
      weights_(options.weight_cache_bytes),
      thread_([this] { Serve(); }) {}

void Executor::Submit(Job job) {
  MutexLock lock(mutex_);
  if (stopped_) {
    lock.unlock();
    job.done(Interruption(job));
    return;
  }
  waiting_.push_back(std::move(job));
  fresh_ = true;
  if (!last_progress_) last_progress_ = Clock::now();
  lock.unlock();
  arrived_.notify_one();
}

void Executor::Wake() {
  MutexLock lock(mutex_);
  woken_ = !last_progress_;
  lock.unlock();
  arrived_.notify_one();
}

JobResult Executor::SubmitAndWait(Job job) {
  ASSIGN_OR_RETURN(const FileDescriptor lock,
                   TakeTimingLock(IsTimed(job.schedule)));
  const auto promise = std::make_shared<std::promise<JobResult>>();
  job.done = [promise](JobResult result) {
    promise->set_value(std::move(result));
  };
  Submit(std::move(job));
  return promise->get_future().get();
}

std::shared_ptr<DeviceTensor> Executor::NewDeviceTensor() {
  return {new DeviceTensor, [this](DeviceTensor* raw) {
            const std::unique_ptr<DeviceTensor> tensor(raw);
            const MutexLock lock(dropped_mutex_);
            dropped_.push_back(std::move(tensor->buffer));
          }};
}

void Executor::FreeDropped() {
  const MutexLock lock(dropped_mutex_);
  dropped_.clear();
}

void Executor::Stop() {
  const MutexLock lock(mutex_);
  stopped_ = true;
  arrived_.notify_one();
}

std::chrono::duration<double> Executor::Stall() const {
  const MutexLock lock(mutex_);
  return last_progress_ ? Clock::now() - *last_progress_ : Clock::duration();
}

void Executor::Serve() {
  pthread_setname_np(pthread_self(), "convd-device");
  if (device_.info().is_gpu) FavorThisThread();
  const auto attachment = device_.AttachThread();
  attached_ = attachment.status();
  while (Admit()) {
    QueueSlices();
    if (!in_flight_.empty() && !AwaitArrival(in_flight_.front())) FinishSlice();
    Retire();
    FreeDropped();
  }
  FreeDropped();
  counters_ = {};
  weights_.ShrinkTo(0);
  memory_.FreeIdle();
}

// Clang cannot follow a lock that is passed by reference.
void Executor::AwaitWork(MutexLock& lock) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  last_progress_.reset();
  fresh_ = false;
  while (!stopped_ && waiting_.empty()) {
    if (!std::exchange(woken_, false)) {
      arrived_.wait(lock);
      continue;
    }
    lock.unlock();
    const Clock::time_point end = Clock::now() + kLongestSpin;
    while (!fresh_ && Clock::now() < end) std::this_thread::yield();
    // Submit has all but let go, and to sleep on the lock would undo the spin.
    while (!lock.try_lock()) std::this_thread::yield();
  }
  woken_ = false;
}

bool Executor::Admit() {
  MutexLock lock(mutex_);
  if (waiting_.empty() && active_.empty()) AwaitWork(lock);
  last_progress_ = Clock::now();
  fresh_ = false;
  while (!waiting_.empty() && active_.size() < kMaxActive) {
    bool alone = waiting_.front().alone;
    const int64_t bytes = BytesOf(waiting_.front());
    int64_t all_bytes = bytes;
    for (const Active& other : active_) {
      all_bytes += other.bytes;
      alone = alone || other.job.alone;
    }
    if ((alone || all_bytes > active_budget_) && !active_.empty()) break;
    Active& active = active_.emplace_back(std::move(waiting_.front()));
    waiting_.pop_front();
    lock.unlock();
    active.bytes = bytes;
    active.status = Start(active);
    lock.lock();
  }
  return !active_.empty();
}

absl::Status Executor::Interruption(const Job& job) const {
  if (stopped_) return absl::CancelledError("the engine is stopping");
  if (job.cancelled && *job.cancelled) {
    return absl::CancelledError("the request was cancelled");
  }
  return attached_;
}

absl::Status Executor::Start(Active& active) {
  const Job& job = active.job;
  RETURN_IF_ERROR(Interruption(job));
  const auto& preparations = job.executable->preparations;
  // Hits are taken first, so that making room for a miss cannot evict them.
  for (const CompiledPreparation& preparation : preparations) {
    active.needs.push_back(weights_.Find(preparation.key));
  }
  if (job.alone) {
    weights_.ShrinkTo(0);
    memory_.FreeIdle();
  }
  for (size_t i = 0; i < preparations.size(); ++i) {
    std::shared_ptr<Prepared>& entry = active.needs[i];
    // Two nodes may have the same weights.
    if (!entry) entry = weights_.Find(preparations[i].key);
    if (entry) continue;
    entry = weights_.Add(preparations[i].key,
                         preparations[i].program.BytesOf(Role::kOutput));
    StartPreparation(job, preparations[i], entry);
  }
  return absl::OkStatus();
}

// Other jobs may come to share it, so it ignores this one's cancellation.
void Executor::StartPreparation(const Job& job,
                                const CompiledPreparation& preparation,
                                const std::shared_ptr<Prepared>& entry) {
  Active& active = active_.emplace_back(Job{job.executable, job.model}, entry);
  active.status = Bind(active, preparation, OnePass(preparation.program));
}

absl::StatusOr<BufferHandle> Executor::Acquire(const Active& active,
                                               int64_t bytes) {
  // What a preparation uses besides its result leaves the device with it.
  const auto acquire = [&] {
    return active.prepares ? memory_.Allocate(bytes) : memory_.Borrow(bytes);
  };
  absl::StatusOr<BufferHandle> buffer = acquire();
  if (!absl::IsResourceExhausted(buffer.status())) return buffer;
  weights_.ShrinkTo(0);
  return acquire();
}

absl::StatusOr<BufferHandle> Executor::Counters(int lane) {
  static constexpr std::array<std::byte, kCounterBytes> kZeros{};
  if (!counters_[lane]) {
    ASSIGN_OR_RETURN(BufferHandle buffer, memory_.Allocate(kCounterBytes));
    device_.UseLane(lane);
    RETURN_IF_ERROR(device_.Upload(*buffer, {kZeros}));
    counters_[lane] = std::move(buffer);
  }
  return counters_[lane];
}

absl::Status Executor::Bind(Active& active, const CompiledProgram& compiled,
                            Schedule schedule) {
  const Job& job = active.job;
  active.timed = IsTimed(schedule);
  active.lane = active.timed ? 0 : QuietestLane();
  std::vector<BufferHandle> blocks;
  for (const int64_t bytes : compiled.scratch.block_bytes) {
    ASSIGN_OR_RETURN(blocks.emplace_back(), Acquire(active, bytes));
  }
  std::vector<BoundBuffer> buffers;
  for (const Buffer& buffer : compiled.program.buffers) {
    const int block = compiled.scratch.block_of[buffers.size()];
    BoundBuffer& bound = buffers.emplace_back();
    if (buffer.role == Role::kScratch) {
      if (block >= 0) bound.device = blocks[block];
    } else if (buffer.role == Role::kPrepared) {
      bound.device = active.needs[buffer.index]->buffer;
    } else if (buffer.role == Role::kCounters) {
      ASSIGN_OR_RETURN(bound.device, Counters(active.lane));
    } else if (const DeviceTensor* given =
                   buffer.role == Role::kInput
                       ? Find(job.device_inputs, buffer.index)
                       : nullptr) {
      bound.device = given->buffer;
    } else if (buffer.bytes > 0) {
      ASSIGN_OR_RETURN(bound.device, Acquire(active, buffer.bytes));
      if (buffer.role == Role::kInput) {
        bound.from = job.inputs[buffer.index];
      } else if (buffer.role == Role::kConstant) {
        bound.from = {job.model->constants[buffer.index][buffer.slot]->bytes};
      } else if (active.prepares) {
        active.prepares->buffer = bound.device;
      } else {
        bound.to = job.outputs[buffer.index];
        if (DeviceTensor* kept = Find(job.device_outputs, buffer.index))
          kept->buffer = bound.device;
      }
    }
  }
  active.task.emplace(compiled, std::move(buffers), std::move(schedule));
  return absl::OkStatus();
}

bool Executor::HasRoom() const {
  double queued_us = 0;
  for (const Slice& slice : in_flight_) queued_us += slice.estimated_us;
  return in_flight_.size() <
         (queued_us < kShortUs ? kShortSlicesInFlight : kSlicesInFlight);
}

int Executor::QuietestLane() const {
  std::array<double, kLanes> queued_us{};
  for (const Slice& slice : in_flight_)
    queued_us[slice.owner->lane] += slice.estimated_us;
  return static_cast<int>(std::ranges::min_element(queued_us) -
                          queued_us.begin());
}

bool Executor::WouldDisturb(const Active& active) const {
  return std::ranges::any_of(in_flight_, [&](const Slice& slice) {
    return slice.owner->lane != active.lane &&
           (slice.owner->timed || active.timed);
  });
}

void Executor::QueueSlices() {
  const auto can_go = [&](Active& active) {
    if (!active.status.ok() || (active.task && active.task->all_queued())) {
      return false;
    }
    active.status = Interruption(active.job);
    for (const auto& entry : active.needs) {
      if (!entry->outcome) return false;
      active.status.Update(*entry->outcome);
    }
    if (active.status.ok() && !active.task) {
      const Schedule& schedule = active.job.schedule;
      if (schedule.empty()) {
        active.task.emplace(*active.job.executable, std::vector<BoundBuffer>(),
                            Schedule());
      } else {
        active.status = Bind(active, *active.job.executable, schedule);
      }
    }
    return active.status.ok();
  };
  while (HasRoom()) {
    const auto next = std::ranges::find_if(active_, can_go);
    if (next == active_.end() || WouldDisturb(*next)) return;
    active_.splice(active_.end(), active_, next);
    // What was queued before a failure may use host memory, so it is waited
    // for.
    const Clock::time_point queued = Clock::now();
    device_.UseLane(next->lane);
    next->status = next->task->QueueSlice(device_);
    auto event = device_.Mark(false);
    if (event.ok()) {
      ++next->slices_in_flight;
      in_flight_.push_back(
          {&*next, *std::move(event), next->task->slice_us(), queued});
    } else {
      FailUnwaited(*next, event.status());
    }
  }
}

void Executor::FailUnwaited(Active& active, const absl::Status& failure) {
  device_.UseLane(active.lane);
  if (const absl::Status drained = device_.Drain(); !drained.ok()) {
    // Once the job ends its memory goes to another request, and only the end of
    // this process keeps a queued download from writing there.
    spdlog::critical("the device is lost: {}; {}", failure.message(),
                     drained.message());
    std::_Exit(EXIT_FAILURE);
  }
  // It replaces a refused launch, which was then no fault of the kernel.
  active.status = failure;
}

bool Executor::AwaitArrival(const Slice& slice) {
  using Microseconds = std::chrono::duration<double, std::micro>;
  // A sleep is too coarse for a GPU's short slices, and its own wait spins too.
  const bool spin = device_.info().is_gpu && slice.estimated_us < kShortUs;
  if (!HasRoom() || (!spin && slice.estimated_us < kPolledSliceUs))
    return false;
  const Microseconds step(slice.estimated_us / kPollsPerSlice);
  const auto end =
      Clock::now() + Microseconds(spin ? kShortUs : 4 * slice.estimated_us);
  while (!slice.event->Reached() && Clock::now() < end) {
    if (fresh_) return true;
    if (spin) {
      std::this_thread::yield();
    } else {
      MutexLock lock(mutex_);
      arrived_.wait_for(lock, step, [&] { return fresh_.load(); });
    }
  }
  return false;
}

void Executor::FinishSlice() {
  const Slice& slice = in_flight_.front();
  Active& owner = *slice.owner;
  if (const absl::Status status = slice.event->Wait(); !status.ok()) {
    FailUnwaited(owner, status);
  }
  const Clock::time_point start = std::max(slice.queued, last_finish_);
  last_finish_ = Clock::now();
  if (JobTimes* times = owner.job.times.get(); times && owner.status.ok()) {
    times->device_seconds +=
        std::chrono::duration<double>(last_finish_ - start).count();
    times->transfer_seconds +=
        1e-9 * static_cast<double>(slice.event->TransferNanoseconds());
  }
  --owner.slices_in_flight;
  in_flight_.pop_front();
}

void Executor::Retire() {
  for (auto next = active_.begin(); next != active_.end();) {
    const auto active = next++;
    const bool ended =
        !active->status.ok() || (active->task && active->task->all_queued());
    if (!ended || active->slices_in_flight > 0) continue;
    JobResult result =
        active->status.ok() ? active->task->Timestamps() : active->status;
    if (active->prepares) weights_.Finish(*active->prepares, result.status());
    // The caller sees the counters as they are after its job.
    Job job = std::move(active->job);
    active_.erase(active);
    weights_.Trim();
    if (!job.done) continue;
    if (absl::IsResourceExhausted(result.status()) &&
        !std::exchange(job.alone, true)) {
      const MutexLock lock(mutex_);
      waiting_.push_front(std::move(job));
    } else {
      job.done(std::move(result));
    }
  }
}

}  // namespace convd
