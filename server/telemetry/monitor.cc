#include "server/telemetry/monitor.h"

#include <functional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "common/wire/descriptors.h"
#include "server/telemetry/metrics.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

std::vector<metrics::Reading> Read(const Handlers::Snapshot& now) {
  std::vector<metrics::Reading> readings = {
      {"convd_queue_requests", "Requests that wait or run", now.queue.requests},
      {"convd_queue_bytes", "Their inputs and outputs", now.queue.bytes},
      {"convd_queue_operations", "Their estimated work", now.queue.operations},
      {"convd_queued_runs_total", "Runs that were admitted, copied and queued",
       now.queued_runs},
      {"convd_reply_unread_bytes", "Replies that wait to be read",
       now.queue.unread_bytes},
      {"convd_reply_pinned_bytes", "Pinned memory that replies hold",
       now.reply_bytes},
      {"convd_named_models", "Named models", now.models.named},
      {"convd_model_cache_bytes", "Unnamed models kept",
       now.models.cached_bytes},
      {"convd_model_cache_hits_total", "Models found by id", now.models.hits},
      {"convd_model_cache_misses_total", "Models not found by id",
       now.models.misses},
      {"convd_model_cache_evictions_total", "Unnamed models evicted",
       now.models.evictions},
  };
  for (const v1::Device& device : now.devices) {
    const auto add = [&](const char* name, const char* help, int64_t value) {
      readings.push_back({name, help, value, device.id()});
    };
    const v1::EngineCounters& counters = device.counters();
    add("convd_engine_up", "1 while the engine runs", device.ready() ? 1 : 0);
    add("convd_engine_restarts_total", "Engines lost",
        device.engine_restarts());
    add("convd_device_memory_bytes", "Device memory held",
        counters.device_bytes());
    add("convd_device_capacity_bytes", "The device's memory",
        device.memory_bytes());
    add("convd_weight_cache_bytes", "Prepared weights held",
        counters.weight_cache_bytes());
    add("convd_weight_cache_hits_total", "Prepared weights found",
        counters.weight_cache_hits());
    add("convd_weight_cache_misses_total", "Weights prepared",
        counters.preparations());
    add("convd_weight_cache_evictions_total", "Prepared weights evicted",
        counters.weight_cache_evictions());
    add("convd_compiles_total", "Kernels compiled from source",
        counters.compiles());
    add("convd_tunings_total", "Layers tuned", counters.tunings());
  }
  return readings;
}

}  // namespace

absl::Status Monitor::Start(const std::string& address) {
  if (address == "off") return absl::OkStatus();
  ASSIGN_OR_RETURN(const HostPort where,
                   ParseHostPort("--http-listen", address));
  auto server =
      HttpServer::Start(where, std::bind_front(&Monitor::Answer, this));
  if (server.ok()) {
    server_ = *std::move(server);
    spdlog::info("probes and metrics on http://{}:{}", where.host,
                 server_->port());
    return absl::OkStatus();
  }
  const std::string problem = absl::StrCat(
      "no probes or metrics on ", Quote(address), " (",
      server.status().message(), "); choose another --http-listen");
  // A second server on one machine should start without further flags.
  if (address != kDefaultHttpAddress) return absl::UnavailableError(problem);
  spdlog::warn("{}", problem);
  return absl::OkStatus();
}

std::shared_ptr<void> Monitor::Watch(const Handlers& handlers) {
  const MutexLock lock(mutex_);
  handlers_ = &handlers;
  return {this, [this](void*) {
            const MutexLock lock(mutex_);
            handlers_ = nullptr;
          }};
}

HttpServer::Page Monitor::Answer(std::string_view path) {
  if (path == "/livez") return {.body = "alive\n"};
  const MutexLock lock(mutex_);
  if (path == "/readyz") {
    if (handlers_ != nullptr && handlers_->ready()) return {.body = "ready\n"};
    return {"503 Service Unavailable", "not ready\n"};
  }
  if (path == "/metrics") {
    return {.body = metrics::Render(handlers_ == nullptr
                                        ? std::vector<metrics::Reading>()
                                        : Read(handlers_->snapshot()))};
  }
  return {"404 Not Found", "the paths are /livez, /readyz and /metrics\n"};
}

}  // namespace convd
