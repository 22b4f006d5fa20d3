#include "server/supervisor.h"

#include <algorithm>
#include <csignal>
#include <iterator>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/scheduling.h"
#include "common/status_macros.h"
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
// Silence is counted in ticks, so that a pause of the whole machine is no hang.
constexpr int kTicksInTimeout = 4;
// For compilers and for opening a device. A CPU driver compiles as it launches.
constexpr int kSlowFactor = 10;
// A healthy driver can take seconds to release a killed engine's memory.
constexpr milliseconds kLongestExit(5000);
// On a wedged device every new engine may get stuck, and each holds memory.
constexpr size_t kMostStuckEngines = 3;

absl::Status StatusOf(const Reply& reply) {
  return {static_cast<absl::StatusCode>(reply.code()), reply.message()};
}

absl::Status CheckNotCancelled(const EngineCall& call) {
  return call.cancelled && call.cancelled->fired()
             ? absl::CancelledError("the request was cancelled")
             : absl::OkStatus();
}

void WriteLog(const ipc::v1::Log& log) {
  spdlog::log(static_cast<spdlog::level::level_enum>(log.level()), "engine: {}",
              log.text());
}

}  // namespace

Supervisor::Supervisor(ipc::v1::Open open, Seconds timeout,
                       std::function<void()> on_change)
    : timeout_(timeout),
      on_change_(std::move(on_change)),
      open_(std::move(open)) {}

Supervisor::~Supervisor() { Stop(); }

absl::StatusOr<std::vector<std::string>> Supervisor::Start() {
  thread_ = std::thread([this] { Supervise(); });
  std::unique_lock lock(mutex_);
  changed_.wait(lock,
                [this] { return !device_.id().empty() || !refusal_.ok(); });
  RETURN_IF_ERROR(refusal_);
  return other_gpus_;
}

void Supervisor::Stop() {
  const auto stopping = [](const Pending& /*pending*/) {
    return absl::UnavailableError("the server is stopping");
  };
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    refusal_ = stopping({});
    if (process_) process_->channel().Close();
    changed_.notify_all();
  }
  if (thread_.joinable()) thread_.join();
  FailCalls(stopping);
}

void Supervisor::Submit(EngineCall call) {
  std::unique_lock lock(mutex_);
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
  std::unique_lock lock(mutex_);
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

void Supervisor::Rouse() {
  const std::scoped_lock lock(mutex_);
  const bool idle = device_.ready() && calls_.empty();
  brisk_ = idle && Clock::now() - last_reply_ < kLongestSpin;
  if (idle) process_->channel().Send(ipc::v1::Request());
}

void Supervisor::Linger() {
  const std::scoped_lock lock(mutex_);
  last_reply_ = Clock::now();
  if (std::exchange(brisk_, false) && calls_.empty())
    process_->channel().Send(ipc::v1::Request());
}

v1::Device Supervisor::device() const {
  const std::scoped_lock lock(mutex_);
  return device_;
}

bool Supervisor::ready() const {
  const std::scoped_lock lock(mutex_);
  return device_.ready();
}

double Supervisor::open_operations() const {
  const std::scoped_lock lock(mutex_);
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
    proven_ = false;
    const absl::Status status = RunEngine();
    std::unique_lock lock(mutex_);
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
    const bool stable = proven_ || Clock::now() - started > kStableLife;
    delay = stable ? kFirstDelay
                   : std::clamp(2 * delay, kFirstDelay, kLongestDelay);
    if (changed_.wait_for(lock, delay, [this] { return stopping_; })) return;
  }
}

absl::Status Supervisor::RunEngine() {
  ReapStuckEngines();
  if (stuck_.size() >= kMostStuckEngines) {
    return absl::UnavailableError(
        absl::StrCat(stuck_.size(),
                     " of its engines are stuck in the kernel; reset the "
                     "device or restart the host"));
  }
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
  on_change_();

  const std::string fault = Listen(process->channel(), device->is_gpu());

  std::unique_lock lock(mutex_);
  device_.set_ready(false);
  device_.clear_engine_pid();
  device_.clear_counters();
  device_.set_engine_restarts(device_.engine_restarts() + 1);
  process_.reset();
  const bool expected = stopping_;
  lock.unlock();
  on_change_();
  const auto end = Kill(process);
  if (expected) return absl::OkStatus();
  if (!end) {
    Mourn({.cause = fault.empty() ? "closed its channel" : fault});
    return absl::UnavailableError(
        "its engine is stuck in the kernel, and SIGKILL does not end it");
  }
  Mourn({.cause = fault.empty() ? end->text : fault,
         .from_outside = fault.empty() && end->signal == SIGKILL});
  return absl::OkStatus();
}

std::optional<EngineProcess::End> Supervisor::Kill(
    const std::shared_ptr<EngineProcess>& process) {
  auto end = process->KillAndReap(
      std::min(ceil<milliseconds>(timeout_), kLongestExit));
  if (end) return end;
  spdlog::error("engine pid {} is stuck in the kernel", process->pid());
  process->channel().Close();
  StuckEngine& stuck = stuck_.emplace_back(process);
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, pending] : calls_) {
    if (!pending.in_flight) continue;
    stuck.regions.push_back(pending.call.region);
    std::ranges::copy(pending.call.sources, std::back_inserter(stuck.regions));
  }
  return std::nullopt;
}

void Supervisor::ReapStuckEngines() {
  std::erase_if(stuck_, [](const StuckEngine& stuck) {
    if (!stuck.process->KillAndReap(milliseconds(0))) return false;
    spdlog::info("the stuck engine pid {} has ended", stuck.process->pid());
    return true;
  });
}

absl::StatusOr<v1::Device> Supervisor::OpenDevice(
    const std::shared_ptr<EngineProcess>& process) {
  std::unique_lock lock(mutex_);
  if (stopping_) return refusal_;
  process_ = process;
  lock.unlock();
  ipc::v1::Request request;
  *request.mutable_open() = open_;
  Channel& channel = process->channel();
  channel.Send(request);
  Reply reply;
  do {
    if (reply.has_log()) WriteLog(reply.log());
    if (!channel.Await(ceil<milliseconds>(kSlowFactor * timeout_))) {
      return absl::DeadlineExceededError("the engine hung as it opened it");
    }
    if (!channel.Receive(reply)) return absl::AbortedError("no reply");
  } while (reply.has_log());
  RETURN_IF_ERROR(StatusOf(reply));
  v1::Device device = reply.device();
  *device.mutable_counters() = reply.counters();
  device.set_engine_pid(process->pid());
  lock.lock();
  // When a GPU is lost, its number passes to the next driver: perhaps a CPU's.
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
  FailCalls([this](const Pending& pending) -> absl::Status {
    RETURN_IF_ERROR(CheckNotCancelled(pending.call));
    return suspects_.Verdict(pending.call.fingerprint, Clock::now());
  });
  const std::scoped_lock lock(mutex_);
  if (stopping_) return;
  device.set_engine_restarts(device_.engine_restarts());
  device.set_ready(true);
  device_ = std::move(device);
  refusal_ = absl::OkStatus();
  SendWaiting();
  changed_.notify_all();
}

std::string Supervisor::Listen(Channel& channel, bool is_gpu) {
  const auto tick = ceil<milliseconds>(timeout_ / kTicksInTimeout);
  const double slow_seconds = kSlowFactor * timeout_.count();
  int unanswered = 0;
  for (auto next_tick = Clock::now() + tick;;) {
    if (Clock::now() >= next_tick) {
      if (unanswered++ == kTicksInTimeout)
        return "stopped answering (--engine-timeout)";
      ipc::v1::Request ping;
      ping.mutable_ping();
      channel.Send(ping);
      ReapStuckEngines();
      next_tick = Clock::now() + tick;
    }
    const auto wait = ceil<milliseconds>(next_tick - Clock::now());
    if (!channel.Await(std::max(wait, milliseconds(0)))) continue;
    Reply reply;
    if (!channel.Receive(reply)) return "";
    if (reply.has_log()) {
      WriteLog(reply.log());
      continue;
    }
    if (!reply.has_counters()) {  // The answer to Rouse.
      channel.Spin();
      continue;
    }
    if (reply.has_stalls()) unanswered = 0;
    if (reply.stalls().compiler_seconds() > slow_seconds ||
        reply.stalls().device_seconds() >
            (is_gpu ? timeout_.count() : slow_seconds)) {
      return "made no progress (--engine-timeout)";
    }
    if (auto fault = Deliver(std::move(reply))) return *std::move(fault);
  }
}

std::optional<std::string> Supervisor::Deliver(Reply reply) {
  std::unique_lock lock(mutex_);
  device_.mutable_counters()->Swap(reply.mutable_counters());
  if (reply.has_stalls()) return std::nullopt;
  const auto entry = calls_.find(reply.id());
  if (entry == calls_.end()) return "sent a stray reply";
  const absl::Status status = StatusOf(reply);
  // The context may be dead, or still writing to the region.
  if (absl::IsInternal(status) && entry->second.call.region) {
    return absl::StrCat("met a fault (", status.message(), ")");
  }
  EngineCall call = std::move(entry->second.call);
  calls_.erase(entry);
  if (!absl::IsCancelled(status)) suspects_.Clear(call.fingerprint);
  SendWaiting();
  lock.unlock();
  proven_ = proven_ || reply.has_report();
  status.ok() ? Complete(std::move(call), std::move(reply))
              : Complete(std::move(call), status);
  Linger();
  return std::nullopt;
}

void Supervisor::Mourn(const Suspects::Death& death) {
  spdlog::error("the engine for {} {}; starting another", open_.device(),
                death.cause);
  {
    const std::scoped_lock lock(mutex_);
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
  bool reserved = false;  // For a suspect, which runs or is next.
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
    process_->Lend(call.model->loan);
    call.request.set_model(call.model->loan.handle());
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
    const std::scoped_lock lock(mutex_);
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
  // Let go first, so that the caller's next request finds the region free.
  call.region.reset();
  call.sources.clear();
  call.model.reset();
  call.done(std::move(result));
}

}  // namespace convd
