// Answers probes and scrapes. (prometheus-cpp's own server can serve no other
// path.)
#ifndef CONVD_SERVER_TELEMETRY_HTTP_SERVER_H_
#define CONVD_SERVER_TELEMETRY_HTTP_SERVER_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "absl/status/statusor.h"
#include "common/wire/file_descriptor.h"
#include "server/base/address.h"

namespace convd {

// GET alone, plain text, one request for each connection, on one thread. A slow
// client holds up no other.
class HttpServer {
 public:
  struct Page {
    std::string_view status = "200 OK";
    std::string body;
  };
  // It must not block.
  using Handler = std::function<Page(std::string_view path)>;

  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(
      const HostPort& address, Handler handler);
  ~HttpServer();

  int port() const;

 private:
  struct Connection;

  HttpServer(FileDescriptor listener, Handler handler);

  void Serve();
  // False once the connection is done with.
  bool Advance(Connection& connection) const;

  const FileDescriptor listener_;
  const FileDescriptor stop_;
  const Handler handler_;
  std::jthread thread_;
};

}  // namespace convd

#endif  // CONVD_SERVER_TELEMETRY_HTTP_SERVER_H_
