// How a client reaches its server.
#ifndef CONVD_CLIENT_OPTIONS_H_
#define CONVD_CLIENT_OPTIONS_H_

#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace convd::client {

// The text of PEM files. Without `ca`, gRPC's public authorities are trusted.
// `cert` and `key` are the client's own, for a server that asks for them.
struct Tls {
  std::string ca;
  std::string cert;
  std::string key;
};

struct Options {
  // Bounds each call, with its retries.
  absl::Duration timeout = absl::InfiniteDuration();
  // How often to try again while the server is unavailable, with growing
  // pauses. The default spans about 6 s.
  int retries = 8;
  std::optional<Tls> tls;
  // Gives the current bearer token. Any thread may call it.
  std::function<std::string()> token;
  // Passes tensors through shared memory if the server is on this host.
  bool shared_memory = true;
};

// How long to wait, if the server refused a call only because it is busy.
std::optional<absl::Duration> RetryAfter(const absl::Status& status);

}  // namespace convd::client

#endif  // CONVD_CLIENT_OPTIONS_H_
