// What --listen and --http-listen take.
#ifndef CONVD_SERVER_BASE_ADDRESS_H_
#define CONVD_SERVER_BASE_ADDRESS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/base/options.h"

namespace convd {

struct HostPort {
  std::string host;  // An IPv6 address is in brackets.
  int port = 0;
};

absl::StatusOr<HostPort> ParseHostPort(std::string_view flag,
                                       std::string_view text);

struct ListenAddress {
  std::string for_grpc;
  std::string host;  // Empty for a Unix socket.
};

// Refuses an address beyond loopback without TLS and authentication, and a Unix
// socket that another server listens on.
absl::StatusOr<ListenAddress> CheckListen(const std::string& listen,
                                          const Security& security);

}  // namespace convd

#endif  // CONVD_SERVER_BASE_ADDRESS_H_
