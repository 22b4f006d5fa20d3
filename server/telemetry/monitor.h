// The plain-HTTP side of the server: /livez, /readyz and /metrics.
#ifndef CONVD_SERVER_TELEMETRY_MONITOR_H_
#define CONVD_SERVER_TELEMETRY_MONITOR_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "common/mutex.h"
#include "server/run/handlers.h"
#include "server/telemetry/http_server.h"

namespace convd {

// Thread-safe. It starts before all else, so that a slow start is no dead
// server.
class Monitor {
 public:
  // An `address` of "off" serves nothing.
  absl::Status Start(const std::string& address);

  // Readiness and most metrics come from `handlers`, until the result is
  // dropped.
  [[nodiscard]] std::shared_ptr<void> Watch(const Handlers& handlers);

 private:
  HttpServer::Page Answer(std::string_view path);

  Mutex mutex_;
  const Handlers* handlers_ ABSL_GUARDED_BY(mutex_) = nullptr;
  std::unique_ptr<HttpServer> server_;
};

}  // namespace convd

#endif  // CONVD_SERVER_TELEMETRY_MONITOR_H_
