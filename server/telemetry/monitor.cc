#include "server/telemetry/monitor.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "server/telemetry/http_server.h"
#include "server/telemetry/readings.h"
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

std::shared_ptr<void> Monitor::Watch(const Handlers& handlers,
                                     const Repository& repository) {
  const MutexLock lock(mutex_);
  handlers_ = &handlers;
  repository_ = &repository;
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
  Readings readings;
  MutexLock lock(mutex_);
  if (handlers_ != nullptr) readings = ReadServer(*handlers_, *repository_);
  lock.unlock();
  std::ranges::move(ReadProcess(), std::back_inserter(readings));
  return metrics::Render(readings);
}

}  // namespace convd
