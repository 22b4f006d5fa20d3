#include "server/engines/supervisor.h"

#include <algorithm>
#include <csignal>
#include <iterator>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/scheduling.h"
#include "common/status_macros.h"
#include "server/engines/watchdog.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

using ipc::v1::Reply;
using std::chrono::ceil;
using std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

constexpr int kMostSends = 2;
constexpr milliseconds kFirstDelay(20);
constexpr milliseconds kLongestDelay(2000);
constexpr milliseconds kStableLife(10000);
// A healthy driver can take seconds to release a killed engine's memory.
constexpr milliseconds kLongestExit(5000);

absl::Status CheckNotCancelled(const EngineCall& call) {
  return call.cancelled && call.cancelled->fired()
             ? absl::CancelledError("the request was cancelled")
             : absl::OkStatus();
}

}  // namespace

Supervisor::Supervisor(ipc::v1::Open open, Seconds timeout,
                       std::function<void(Supervisor&)> on_change)
    : timeout_(timeout),
      on_change_(std::move(on_change)),
      open_(std::move(open)) {}

Supervisor::~Supervisor() { Stop(); }

absl::StatusOr<std::vector<std::string>> Supervisor::Start() {
  thread_ = std::thread([this] { Supervise(); });
  MutexLock lock(mutex_);
  changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !device_.id().empty() || !refusal_.ok();
  });
  RETURN_IF_ERROR(refusal_);
  return other_gpus_;
}

void Supervisor::Stop() {
  const auto stopping = [](const Pending& /*pending*/) {
    return absl::UnavailableError("the server is stopping");
  };
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
    refusal_ = stopping({});
    if (process_) process_->channel().Close();
    changed_.notify_all();
  }
  if (thread_.joinable()) thread_.join();
  FailCalls(stopping);
}

void Supervisor::Submit(EngineCall call) {
  MutexLock lock(mutex_);
  absl::Status refusal = CheckNotCancelled(call);
  refusal.Update(refusal_);
  refusal.Update(suspects_.Verdict(call.fingerprint, Clock::now()));
  if (!refusal.ok()) {
    lock.unlock();
    Complete(std::move(call), refusal);
    return;
  }
  const uint64_t id = ++last_id_;
  const std::shared_ptr<Event> cancelled = call.cancelled;
  calls_[id] = {.call = std::move(call)};
  SendWaiting();
  lock.unlock();
  if (cancelled) cancelled->Subscribe([this, id] { Cancel(id); });
}

void Supervisor::Cancel(uint64_t id) {
  MutexLock lock(mutex_);
  const auto entry = calls_.find(id);
  if (entry == calls_.end()) return;
  Pending& pending = entry->second;
  EngineCall ended;
  if (!pending.in_flight) {
    ended = std::move(pending.call);
    calls_.erase(entry);
    SendWaiting();
  } else if (pending.call.request.has_explain()) {
    // The entry stays, to match the engine's reply.
    ended.done = std::exchange(pending.call.done,
                               [](const absl::StatusOr<Reply>& /*reply*/) {});
  } else {
    ipc::v1::Request cancel;
    cancel.set_cancel(id);
    if (process_) process_->channel().Send(cancel);
    return;
  }
  lock.unlock();
  Complete(std::move(ended), absl::CancelledError("the request was cancelled"));
}

void Supervisor::Wake() {
  const MutexLock lock(mutex_);
  const bool idle = device_.ready() && calls_.empty();
  back_to_back_ = idle && Clock::now() - last_reply_ < kLongestSpin;
  if (idle) process_->channel().Send(ipc::v1::Request());
}

void Supervisor::KeepAwakeIfBackToBack() {
  const MutexLock lock(mutex_);
  last_reply_ = Clock::now();
  if (std::exchange(back_to_back_, false) && calls_.empty())
    process_->channel().Send(ipc::v1::Request());
}

v1::Device Supervisor::device() const {
  const MutexLock lock(mutex_);
  return device_;
}

bool Supervisor::ready() const {
  const MutexLock lock(mutex_);
  return device_.ready();
}

double Supervisor::open_operations() const {
  const MutexLock lock(mutex_);
  double operations = 0;
  for (const auto& [id, pending] : calls_)
    operations += pending.call.operations;
  return operations;
}

void Supervisor::Supervise() {
  FavorThisThread();
  milliseconds delay(0);
  while (true) {
    const auto started = Clock::now();
    has_served_ = false;
    const absl::Status status = RunEngine();
    MutexLock lock(mutex_);
    if (stopping_) return;
    if (!status.ok()) {
      absl::Status refusal = absl::UnavailableError(absl::StrCat(
          "cannot use device ", open_.device(), ": ", status.message()));
      refusal_ = refusal;
      changed_.notify_all();
      if (device_.id().empty()) return;  // Start reports it.
      lock.unlock();
      spdlog::error("{}", refusal.message());
      FailCalls([&](const Pending& /*pending*/) { return refusal; });
      lock.lock();
    }
    const bool stable = has_served_ || Clock::now() - started > kStableLife;
    delay = stable ? kFirstDelay
                   : std::clamp(2 * delay, kFirstDelay, kLongestDelay);
    if (changed_.wait_for(lock, delay,
                          [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
                            return stopping_;
                          }))
      return;
  }
}

absl::Status Supervisor::RunEngine() {
  RETURN_IF_ERROR(stuck_.CheckRoomForAnother());
  ASSIGN_OR_RETURN(const auto process, EngineProcess::Spawn());
  absl::StatusOr<v1::Device> device = OpenDevice(process);
  if (!device.ok()) {
    const auto end = Kill(process);
    return end && absl::IsAborted(device.status())
               ? absl::AbortedError(absl::StrCat("the engine ", end->text,
                                                 " as it opened the device"))
               : device.status();
  }
  // A later engine must not take another device, as "auto" would let it.
  open_.set_device(device->id());
  BecomeReady(*device);
  on_change_(*this);

  const std::string fault = Listen(
      process->channel(),
      {.timeout = timeout_,
       .is_gpu = device->is_gpu(),
       .deliver = [this](Reply reply) { return Deliver(std::move(reply)); },
       .on_tick = [this] { stuck_.Reap(); }});

  MutexLock lock(mutex_);
  device_.set_ready(false);
  device_.clear_engine_pid();
  device_.clear_counters();
  device_.set_engine_restarts(device_.engine_restarts() + 1);
  process_.reset();
  const bool expected = stopping_;
  lock.unlock();
  on_change_(*this);
  const auto end = Kill(process);
  if (expected) return absl::OkStatus();
  if (!end) {
    OnEngineDeath({.cause = fault.empty() ? "closed its channel" : fault});
    return absl::UnavailableError(
        "its engine is stuck in the kernel, and SIGKILL does not end it");
  }
  OnEngineDeath({.cause = fault.empty() ? end->text : fault,
                 .from_outside = fault.empty() && end->signal == SIGKILL});
  return absl::OkStatus();
}

std::optional<EngineProcess::End> Supervisor::Kill(
    const std::shared_ptr<EngineProcess>& process) {
  auto end = process->KillAndReap(
      std::min(ceil<milliseconds>(timeout_), kLongestExit));
  if (end) return end;
  std::vector<std::shared_ptr<const SharedRegion>> regions;
  MutexLock lock(mutex_);
  for (const auto& [id, pending] : calls_) {
    if (!pending.in_flight) continue;
    regions.push_back(pending.call.region);
    std::ranges::copy(pending.call.sources, std::back_inserter(regions));
  }
  lock.unlock();
  stuck_.Add(process, std::move(regions));
  return std::nullopt;
}

absl::StatusOr<v1::Device> Supervisor::OpenDevice(
    const std::shared_ptr<EngineProcess>& process) {
  MutexLock lock(mutex_);
  if (stopping_) return refusal_;
  process_ = process;
  lock.unlock();
  ASSIGN_OR_RETURN(const Reply reply,
                   OpenEngine(process->channel(), open_, timeout_));
  v1::Device device = reply.device();
  *device.mutable_counters() = reply.counters();
  device.set_engine_pid(process->pid());
  lock.lock();
  // When a GPU is lost, its id passes to the next device, which may be a CPU.
  if (!device_.id().empty() && device.name() != device_.name()) {
    return absl::NotFoundError(absl::StrCat("it was ", device_.name(),
                                            ", but is now ", device.name()));
  }
  other_gpus_.assign(reply.other_gpus().begin(), reply.other_gpus().end());
  lock.unlock();
  spdlog::info("device {}: {} (engine pid {})", device.id(), device.name(),
               process->pid());
  return device;
}

void Supervisor::BecomeReady(v1::Device device) {
  FailCalls([this](const Pending& pending) ABSL_EXCLUSIVE_LOCKS_REQUIRED(
                mutex_) -> absl::Status {
    RETURN_IF_ERROR(CheckNotCancelled(pending.call));
    return suspects_.Verdict(pending.call.fingerprint, Clock::now());
  });
  const MutexLock lock(mutex_);
  if (stopping_) return;
  device.set_engine_restarts(device_.engine_restarts());
  device.set_ready(true);
  device_ = std::move(device);
  refusal_ = absl::OkStatus();
  SendWaiting();
  changed_.notify_all();
}

std::optional<std::string> Supervisor::Deliver(Reply reply) {
  MutexLock lock(mutex_);
  device_.mutable_counters()->Swap(reply.mutable_counters());
  if (reply.has_stalls()) return std::nullopt;
  const auto entry = calls_.find(reply.id());
  if (entry == calls_.end()) return "sent a stray reply";
  const absl::Status status = StatusOf(reply);
  // After a fault, the driver may be broken, or still be writing to the region.
  if (absl::IsInternal(status) && entry->second.call.region) {
    return absl::StrCat("met a fault (", status.message(), ")");
  }
  EngineCall call = std::move(entry->second.call);
  calls_.erase(entry);
  if (!absl::IsCancelled(status)) suspects_.Clear(call.fingerprint);
  SendWaiting();
  lock.unlock();
  has_served_ = has_served_ || reply.has_report();
  status.ok() ? Complete(std::move(call), std::move(reply))
              : Complete(std::move(call), status);
  KeepAwakeIfBackToBack();
  return std::nullopt;
}

void Supervisor::OnEngineDeath(const Suspects::Death& death) {
  spdlog::error("the engine for {} {}; starting another", open_.device(),
                death.cause);
  {
    const MutexLock lock(mutex_);
    std::set<std::string> fingerprints;
    for (auto& [id, pending] : calls_) {
      if (std::exchange(pending.in_flight, false)) {
        fingerprints.insert(pending.call.fingerprint);
      }
    }
    fingerprints.erase("");
    suspects_.Blame(fingerprints, death, Clock::now());
  }
  FailCalls([&](const Pending& pending) {
    return pending.sends < kMostSends
               ? absl::OkStatus()
               : absl::UnavailableError(absl::StrCat(
                     "two engines died while they held this request; the last ",
                     death.cause));
  });
}

void Supervisor::SendWaiting() {
  if (!device_.ready()) return;
  bool busy = false;
  bool reserved = false;  // A suspect is running, or is next to run.
  // An engine plans one Explain at a time and cannot cancel any, so the others
  // wait here, where they can be cancelled.
  bool explaining = false;
  for (const auto& [id, pending] : calls_) {
    if (!pending.in_flight || pending.call.fingerprint.empty()) continue;
    busy = true;
    explaining = explaining || pending.call.request.has_explain();
    reserved = reserved || pending.alone;
  }
  for (auto& [id, pending] : calls_) {
    const bool is_explain = pending.call.request.has_explain();
    if (pending.in_flight || (is_explain && explaining)) continue;
    if (!pending.call.fingerprint.empty()) {
      if (reserved) continue;
      reserved = pending.alone =
          suspects_.Contains(pending.call.fingerprint, Clock::now());
      if (pending.alone && busy) continue;
      busy = true;
    }
    explaining = explaining || is_explain;
    Send(id, pending);
  }
}

void Supervisor::Send(uint64_t id, Pending& pending) {
  EngineCall& call = pending.call;
  ++pending.sends;
  pending.in_flight = true;
  call.request.set_id(id);
  if (call.model) {
    process_->Lend(call.model->region);
    call.request.set_model(call.model->region.handle());
  }
  if (call.region) {
    process_->Lend(*call.region);
    call.request.set_region(call.region->handle());
  }
  for (const auto& source : call.sources) process_->Lend(*source);
  process_->channel().Send(call.request);
}

void Supervisor::FailCalls(
    const std::function<absl::Status(const Pending&)>& verdict) {
  std::vector<std::pair<EngineCall, absl::Status>> failed;
  {
    const MutexLock lock(mutex_);
    for (auto entry = calls_.begin(); entry != calls_.end();) {
      if (const absl::Status status = verdict(entry->second); status.ok()) {
        ++entry;
      } else {
        failed.emplace_back(std::move(entry->second.call), status);
        entry = calls_.erase(entry);
      }
    }
  }
  for (auto& [call, status] : failed) Complete(std::move(call), status);
}

void Supervisor::Complete(EngineCall call, absl::StatusOr<Reply> result) {
  // Release the memory first, so that the caller's next request finds the
  // region free.
  call.region.reset();
  call.sources.clear();
  call.model.reset();
  call.done(std::move(result));
}

}  // namespace convd
