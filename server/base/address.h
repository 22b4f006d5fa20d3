// What --listen, --rest-listen and --http-listen take.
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

bool IsLoopback(const std::string& host);

// Refuses an address beyond loopback without TLS and authentication.
absl::StatusOr<HostPort> CheckHostPort(std::string_view flag,
                                       const std::string& listen,
                                       const Security& security);

struct ListenAddress {
  std::string for_grpc;
  std::string host;  // Empty for a Unix socket.
  int port = 0;
};

// Like CheckHostPort. It also takes a Unix socket, unless another server
// listens on that.
absl::StatusOr<ListenAddress> CheckListen(const std::string& listen,
                                          const Security& security);

// Whether a client on this host that dials `address` reaches this server
// directly, and no other. A list, or a name that DNS resolves, may lead to
// replicas, and another port or path to a proxy.
bool LeadsOnlyTo(const ListenAddress& server, std::string_view address);

}  // namespace convd

#endif  // CONVD_SERVER_BASE_ADDRESS_H_
