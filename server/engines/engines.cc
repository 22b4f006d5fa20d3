#include "server/engines/engines.h"

#include <algorithm>
#include <future>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "common/wire/descriptors.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

using ipc::v1::Reply;

void SubmitWarm(Supervisor& engine, const ModelPtr& model, Done<Reply> done) {
  EngineCall call{
      .model = model, .done = std::move(done), .fingerprint = model->id()};
  call.request.mutable_warm();
  engine.Submit(std::move(call));
}

// Adds the device of each engine in turn, the last first.
void Describe(std::vector<Supervisor*> engines,
              v1::ListDevicesResponse response,
              Done<v1::ListDevicesResponse> done) {
  if (engines.empty()) {
    done(std::move(response));
    return;
  }
  Supervisor& engine = *engines.back();
  engines.pop_back();
  EngineCall call;
  call.request.mutable_describe();
  call.done =
      [&engine, engines, response = std::move(response),
       done = std::move(done)](const absl::StatusOr<Reply>& /*reply*/) mutable {
        *response.add_devices() = engine.device();
        Describe(std::move(engines), std::move(response), std::move(done));
      };
  if (engine.ready()) {
    engine.Submit(std::move(call));
  } else {
    call.done(absl::UnavailableError("restarting"));
  }
}

}  // namespace

absl::Status Engines::Start() {
  for (const std::string& device : options_.devices) {
    ASSIGN_OR_RETURN(const auto other_gpus, Add(device));
    for (const std::string& gpu : other_gpus)
      RETURN_IF_ERROR(Add(gpu).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> Engines::Add(
    const std::string& device) {
  ipc::v1::Open open;
  open.set_device(device);
  open.set_cache_dir((options_.state_dir / "cache").string());
  open.set_weight_cache_bytes(options_.weight_cache_bytes);
  open.set_idle_tuning(options_.idle_tuning);
  open.set_device_memory_bytes(options_.device_memory_bytes);
  open.set_host_memory_bytes(options_.host_memory_bytes / 2);
  open.set_disk_cache_bytes(options_.limits.disk_cache_bytes);
  const std::vector<v1::Device> earlier = LastSeen();
  Entry& entry = engines_.emplace_back();
  entry.supervisor.emplace(std::move(open),
                           Supervisor::Seconds(options_.engine_timeout_seconds),
                           [this, &entry] { OnChange(entry); });
  ASSIGN_OR_RETURN(auto other_gpus, entry.supervisor->Start());
  const v1::Device found = entry.supervisor->device();
  if (std::ranges::count(earlier, found.id(), &v1::Device::id) > 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("--device names ", found.id(), " twice"));
  }
  if (found.is_gpu()) return other_gpus;
  if (options_.require_gpu) {
    return absl::FailedPreconditionError(absl::StrCat(
        "--require-gpu is given, but ", found.id(), " (", found.name(),
        ") is a CPU driver; `convd devices` says what keeps a GPU from use"));
  }
  spdlog::warn(
      "{} is a CPU driver, and far slower than a GPU; `convd devices` "
      "lists what was found",
      found.id());
  return other_gpus;
}

void Engines::Stop() {
  for (Entry& entry : engines_) entry.supervisor->Stop();
}

bool Engines::ready() const {
  const MutexLock lock(health_mutex_);
  return ready_count_ > 0;
}

void Engines::WatchHealth(std::function<void(bool)> watcher) {
  const MutexLock lock(health_mutex_);
  health_watcher_ = std::move(watcher);
  if (health_watcher_) health_watcher_(ready_count_ > 0);
}

absl::StatusOr<Supervisor*> Engines::Pick(std::string_view device) {
  if (device.empty()) {
    return &*std::ranges::min_element(engines_, {}, [](const Entry& entry) {
               return std::pair(!entry.supervisor->ready(),
                                entry.supervisor->open_operations());
             })->supervisor;
  }
  for (Entry& entry : engines_) {
    if (entry.supervisor->device().id() == device) return &*entry.supervisor;
  }
  return absl::InvalidArgumentError(
      absl::StrCat("device is ", Quote(device),
                   ", which is not among those of ListDevices"));
}

void Engines::Lend(const std::shared_ptr<const SharedRegion>& region) {
  for (Entry& entry : engines_) {
    EngineCall call{.region = region,
                    .done = [](const absl::StatusOr<Reply>& /*reply*/) {}};
    call.request.mutable_describe();
    entry.supervisor->Submit(std::move(call));
  }
}

absl::Status Engines::Warm(const ModelPtr& model) {
  std::vector<std::future<absl::Status>> results;
  for (Entry& entry : engines_) {
    const auto result = std::make_shared<std::promise<absl::Status>>();
    results.push_back(result->get_future());
    SubmitWarm(*entry.supervisor, model,
               [result](const absl::StatusOr<Reply>& reply) {
                 result->set_value(reply.status());
               });
  }
  absl::Status failure;
  bool any = false;
  for (auto& result : results) {
    const absl::Status status = result.get();
    any = any || status.ok();
    failure.Update(status);
  }
  return any ? absl::OkStatus() : failure;
}

void Engines::List(Done<v1::ListDevicesResponse> done) {
  std::vector<Supervisor*> engines;
  for (Entry& entry : engines_)
    engines.insert(engines.begin(), &*entry.supervisor);
  Describe(std::move(engines), {}, std::move(done));
}

std::vector<v1::Device> Engines::LastSeen() const {
  std::vector<v1::Device> devices;
  for (const Entry& entry : engines_)
    devices.push_back(entry.supervisor->device());
  return devices;
}

void Engines::OnChange(Entry& entry) {
  if (!entry.supervisor->ready()) {
    UpdateHealth(entry, [&] { entry.up = false; });
    return;
  }
  std::vector<NamedModel> models =
      store_.List("", std::numeric_limits<int64_t>::max());
  const auto optional = std::ranges::stable_partition(
      models,
      [&](const NamedModel& named) { return store_.IsProvided(named.name); });
  UpdateHealth(entry, [&] {
    entry.up = true;
    entry.failed = false;
    entry.warming += std::ssize(models) - std::ssize(optional);
  });
  for (const NamedModel& named : models) {
    SubmitWarm(
        *entry.supervisor, named.model,
        [this, &entry, name = named.name](const absl::StatusOr<Reply>& reply) {
          if (!reply.ok()) {
            spdlog::warn("model {} is not warm: {}", Quote(name),
                         reply.status().message());
          }
          if (!store_.IsProvided(name)) return;
          UpdateHealth(entry, [&] {
            --entry.warming;
            // It stops a rollout, but takes no working server out of service.
            entry.failed = entry.failed || (!reply.ok() && !entry.was_ready);
          });
        });
  }
}

void Engines::UpdateHealth(Entry& entry, const std::function<void()>& change) {
  const MutexLock lock(health_mutex_);
  ready_count_ -= entry.ready() ? 1 : 0;
  change();
  ready_count_ += entry.ready() ? 1 : 0;
  entry.was_ready = entry.was_ready || entry.ready();
  if (health_watcher_) health_watcher_(ready_count_ > 0);
}

}  // namespace convd
