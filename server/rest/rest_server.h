// The HTTP server of --rest-listen.
#ifndef CONVD_SERVER_REST_REST_SERVER_H_
#define CONVD_SERVER_REST_REST_SERVER_H_

#include <chrono>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "server/base/address.h"
#include "server/base/options.h"
#include "server/rest/rest_handlers.h"

namespace convd {

// One thread accepts connections, and each connection has a thread that reads
// its requests, waits for their results and writes the replies. cpp-httplib
// parses and prints HTTP. Its own loop is not used, since that cannot end a
// connection at a deadline.
class RestServer {
 public:
  // `handlers` must outlive it.
  RestServer(const ServeOptions& options, int64_t max_connections,
             RestHandlers& handlers);
  // Drops every connection, and waits for the handlers that are running.
  ~RestServer();

  // Returns the port that it listens on. Call it once.
  absl::StatusOr<int> Start(const HostPort& address);
  // Takes no more requests, and waits for those in flight until `deadline`.
  void Drain(std::chrono::system_clock::time_point deadline);

 private:
  class Connections;  // The library's header is slow to compile.

  const std::unique_ptr<Connections> connections_;
};

}  // namespace convd

#endif  // CONVD_SERVER_REST_REST_SERVER_H_
