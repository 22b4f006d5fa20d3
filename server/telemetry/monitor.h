// The plain-HTTP side of the server: /livez, /readyz and /metrics.
#ifndef CONVD_SERVER_TELEMETRY_MONITOR_H_
#define CONVD_SERVER_TELEMETRY_MONITOR_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "common/mutex.h"
#include "server/repository/repository.h"
#include "server/run/handlers.h"

namespace convd {

class HttpServer;  // Its header is slow to compile.

// The monitor starts before the models load, so that a liveness probe does not
// take a slow start for a dead server. Until Watch is called, it reports "not
// ready". Requests are answered on the HTTP server's threads, and `mutex_`
// keeps the handlers from going away while one of those reads them.
class Monitor {
 public:
  Monitor();
  ~Monitor();

  // An `address` of "off" serves nothing.
  absl::Status Start(const std::string& address);

  // Readiness and most metrics come from these two, until the result is
  // dropped.
  [[nodiscard]] std::shared_ptr<void> Watch(const Handlers& handlers,
                                            const Repository& repository);

 private:
  std::unique_ptr<HttpServer> MakeServer();
  bool IsReady();
  std::string RenderMetrics();

  Mutex mutex_;
  const Handlers* handlers_ ABSL_GUARDED_BY(mutex_) = nullptr;
  const Repository* repository_ ABSL_GUARDED_BY(mutex_) = nullptr;
  std::unique_ptr<HttpServer> server_;
};

}  // namespace convd

#endif  // CONVD_SERVER_TELEMETRY_MONITOR_H_
