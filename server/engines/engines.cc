#include "server/engines/engines.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/quote.h"
#include "common/status_macros.h"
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

// Asks each engine for its counters in turn, from the back of `engines`, and
// adds its device to `response`.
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
  if (options_.compiler_processes)
    open.set_compiler_processes(*options_.compiler_processes);
  open.set_device_memory_bytes(options_.device_memory_bytes);
  open.set_host_memory_bytes(options_.host_memory_bytes / 2);
  open.set_disk_cache_bytes(options_.limits.disk_cache_bytes);
  const std::vector<v1::Device> earlier = LastSeen();
  Supervisor& engine = engines_.emplace_back(
      std::move(open), Supervisor::Seconds(options_.engine_timeout_seconds),
      [this](Supervisor& changed) { OnChange(changed); });
  ASSIGN_OR_RETURN(auto other_gpus, engine.Start());
  const v1::Device found = engine.device();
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
  for (Supervisor& engine : engines_) engine.Stop();
}

bool Engines::ready() const {
  const MutexLock lock(health_mutex_);
  return AnyReady();
}

void Engines::WatchHealth(std::function<void(bool)> watcher) {
  const MutexLock lock(health_mutex_);
  health_watcher_ = std::move(watcher);
  if (health_watcher_) health_watcher_(AnyReady());
}

absl::StatusOr<Supervisor*> Engines::Pick(std::string_view device) {
  if (device.empty()) {
    return &*std::ranges::min_element(
        engines_, {}, [](const Supervisor& engine) {
          return std::pair(!engine.ready(), engine.open_operations());
        });
  }
  for (Supervisor& engine : engines_) {
    if (engine.device().id() == device) return &engine;
  }
  return absl::InvalidArgumentError(
      absl::StrCat("device is ", Quote(device),
                   ", which is not among those of ListDevices"));
}

void Engines::Submit(std::string_view device, EngineCall call) {
  const absl::StatusOr<Supervisor*> engine = Pick(device);
  if (!engine.ok()) return call.done(engine.status());
  (*engine)->Submit(std::move(call));
}

void Engines::Lend(const std::shared_ptr<const SharedRegion>& region,
                   const std::function<void()>& lent) {
  const auto missing = std::make_shared<std::atomic<int>>(engine_count());
  for (Supervisor& engine : engines_) {
    EngineCall call{
        .region = region,
        .done =
            [missing, lent](const absl::StatusOr<Reply>& /*reply*/) {
              if (--*missing == 0) lent();
            },
        // Pinning is the driver's work, so it too may be what kills engines.
        .fingerprint = absl::StrCat("pin ", region->bytes())};
    call.request.mutable_describe();
    engine.Submit(std::move(call));
  }
}

absl::Status Engines::Warm(const ModelPtr& model) {
  std::vector<std::future<absl::Status>> results;
  for (Supervisor& engine : engines_) {
    const auto result = std::make_shared<std::promise<absl::Status>>();
    results.push_back(result->get_future());
    SubmitWarm(engine, model, [result](const absl::StatusOr<Reply>& reply) {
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
  for (Supervisor& engine : engines_) engines.insert(engines.begin(), &engine);
  Describe(std::move(engines), {}, std::move(done));
}

std::vector<v1::Device> Engines::LastSeen() const {
  std::vector<v1::Device> devices;
  for (const Supervisor& engine : engines_) devices.push_back(engine.device());
  return devices;
}

void Engines::OnChange(Supervisor& engine) {
  if (!engine.ready()) {
    UpdateHealth(engine, [&](Health& health) { health.up = false; });
    return;
  }
  std::vector<NamedModel> models = store_.AllVersions();
  const auto optional =
      std::ranges::stable_partition(models, &NamedModel::is_provided);
  UpdateHealth(engine, [&](Health& health) {
    health.up = true;
    health.failed = false;
    health.warming += std::ssize(models) - std::ssize(optional);
  });
  for (const NamedModel& named : models) {
    SubmitWarm(
        engine, named.model,
        [this, &engine, name = named.name,
         is_provided = named.is_provided](const absl::StatusOr<Reply>& reply) {
          if (!reply.ok()) {
            spdlog::warn("model {} is not warm: {}", Quote(name),
                         reply.status().message());
          }
          if (!is_provided) return;
          UpdateHealth(engine, [&](Health& health) {
            --health.warming;
            // A failure keeps a new server unready, which stops a rollout. It
            // does not take a server that has been ready out of service.
            health.failed = health.failed || (!reply.ok() && !health.was_ready);
          });
        });
  }
}

void Engines::UpdateHealth(const Supervisor& engine,
                           const std::function<void(Health&)>& change) {
  const MutexLock lock(health_mutex_);
  Health& health = health_[&engine];
  change(health);
  health.was_ready = health.was_ready || health.ready();
  if (health_watcher_) health_watcher_(AnyReady());
}

bool Engines::AnyReady() const {
  return std::ranges::any_of(std::views::values(health_), &Health::ready);
}

}  // namespace convd
