#include "server/telemetry/monitor.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "server/telemetry/http_server.h"
#include "server/telemetry/metrics.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

using httplib::Request;
using httplib::Response;

// Each holds one of the descriptors that ShareOpenFiles reserves.
constexpr size_t kMostConnections = 32;
constexpr const char* kText = "text/plain; charset=utf-8";
constexpr const char* kPrometheusText =
    "text/plain; version=0.0.4; charset=utf-8";

std::vector<metrics::Reading> Read(const Handlers::Snapshot& now) {
  std::vector<metrics::Reading> readings = {
      {"convd_queue_requests", "Requests that wait or run", now.queue.requests},
      {"convd_queue_bytes",
       "Bytes of the inputs and outputs of requests that wait or run",
       now.queue.bytes},
      {"convd_queue_operations", "Estimated work of requests that wait or run",
       now.queue.operations},
      {"convd_queued_runs_total", "Runs that were admitted, copied and queued",
       now.queued_runs},
      {"convd_reply_unread_bytes", "Replies that wait to be read",
       now.queue.unread_bytes},
      {"convd_reply_pinned_bytes", "Pinned memory that replies hold",
       now.reply_bytes},
      {"convd_shared_bytes", "Memory shared with clients on this host",
       now.queue.shared_bytes},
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

Monitor::Monitor() = default;
Monitor::~Monitor() = default;

absl::Status Monitor::Start(const std::string& address) {
  if (address == "off") return absl::OkStatus();
  ASSIGN_OR_RETURN(const HostPort where,
                   ParseHostPort("--http-listen", address));
  std::unique_ptr<HttpServer> server = MakeServer();
  const absl::StatusOr<int> port = server->Start(where);
  if (port.ok()) {
    server_ = std::move(server);
    spdlog::info("probes and metrics on http://{}:{}", where.host, *port);
    return absl::OkStatus();
  }
  const std::string problem =
      absl::StrCat("no probes or metrics on ", Quote(address), " (",
                   port.status().message(), "); choose another --http-listen");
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

std::unique_ptr<HttpServer> Monitor::MakeServer() {
  auto server = std::make_unique<HttpServer>(kMostConnections);
  server->set_payload_max_length(1);  // No page takes a body.
  server->Get("/livez", [](const Request&, Response& response) {
    response.set_content("alive\n", kText);
  });
  server->Get("/readyz", [this](const Request&, Response& response) {
    const bool ready = IsReady();
    if (!ready) response.status = httplib::ServiceUnavailable_503;
    response.set_content(ready ? "ready\n" : "not ready\n", kText);
  });
  server->Get("/metrics", [this](const Request&, Response& response) {
    response.set_content(RenderMetrics(), kPrometheusText);
  });
  server->set_error_handler([](const Request& request, Response& response) {
    if (request.method != "GET" && request.method != "HEAD") {
      response.status = httplib::NotImplemented_501;
      response.set_content("only GET and HEAD are served\n", kText);
    } else if (response.status == httplib::NotFound_404) {
      response.set_content("the paths are /livez, /readyz and /metrics\n",
                           kText);
    }
  });
  return server;
}

bool Monitor::IsReady() {
  const MutexLock lock(mutex_);
  return handlers_ != nullptr && handlers_->ready();
}

std::string Monitor::RenderMetrics() {
  std::vector<metrics::Reading> readings;
  MutexLock lock(mutex_);
  if (handlers_ != nullptr) readings = Read(handlers_->snapshot());
  lock.unlock();
  return metrics::Render(readings);
}

}  // namespace convd
