#include "server/base/address.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/utsname.h>

#include <cstdint>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "ipc/file_descriptor.h"

namespace convd {
namespace {

bool IsNumeric(const std::string& host) {
  in6_addr address{};
  if (host.starts_with('[') && host.ends_with(']')) {
    const std::string inner = host.substr(1, host.size() - 2);
    return inet_pton(AF_INET6, inner.c_str(), &address) == 1;
  }
  return inet_pton(AF_INET, host.c_str(), &address) == 1;
}

std::string HostName() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

absl::StatusOr<ListenAddress> CheckSocket(std::string_view path) {
  if (path.starts_with("///")) path.remove_prefix(2);
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--listen has the path ", Quote(path), ", but a socket's has 1 to ",
        sizeof address.sun_path - 1, " bytes"));
  }
  path.copy(address.sun_path, path.size());
  // gRPC replaces a socket that is there, even a live one.
  const FileDescriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&address),
              sizeof address) == 0) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", Quote(path),
                                               ": another server does"));
  }
  return ListenAddress{
      absl::StrCat("unix:", absl::StrReplaceAll(path, {{"%", "%25"}}))};
}

}  // namespace

bool IsLoopback(const std::string& host) {
  in_addr address{};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &address) == 1 &&
          ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

absl::StatusOr<HostPort> ParseHostPort(std::string_view flag,
                                       std::string_view text) {
  const size_t colon = text.rfind(':');
  int port = 0;
  if (colon == std::string::npos ||
      !absl::SimpleAtoi(text.substr(colon + 1), &port) || port < 0 ||
      port > UINT16_MAX) {
    return absl::InvalidArgumentError(
        absl::StrCat(flag, " is ", Quote(text), ", but must be HOST:PORT"));
  }
  return HostPort{std::string(text.substr(0, colon)), port};
}

absl::StatusOr<HostPort> CheckHostPort(std::string_view flag,
                                       const std::string& listen,
                                       const Security& security) {
  ASSIGN_OR_RETURN(HostPort address, ParseHostPort(flag, listen));
  const bool guarded =
      !security.tls_cert.empty() &&
      !(security.token_file.empty() && security.tls_client_ca.empty());
  if (!IsLoopback(address.host) && !guarded && !security.insecure) {
    return absl::InvalidArgumentError(absl::StrCat(
        flag, " is ", Quote(listen),
        ", which is not loopback. That needs both encryption (--tls-cert and "
        "--tls-key) and authentication (--token-file or --tls-client-ca), or "
        "else --insecure"));
  }
  return address;
}

absl::StatusOr<ListenAddress> CheckListen(const std::string& listen,
                                          const Security& security) {
  if (std::string_view path = listen; absl::ConsumePrefix(&path, "unix:")) {
    return CheckSocket(path);
  }
  ASSIGN_OR_RETURN(const HostPort address,
                   CheckHostPort("--listen", listen, security));
  return ListenAddress{listen, address.host, address.port};
}

bool LeadsOnlyTo(const ListenAddress& server, std::string_view address) {
  if (std::string_view path = server.for_grpc;
      absl::ConsumePrefix(&path, "unix:")) {
    // The two may spell the folder differently, from different places.
    return absl::ConsumePrefix(&address, "unix:") &&
           std::filesystem::path(address).filename() ==
               std::filesystem::path(path).filename();
  }
  absl::ConsumePrefix(&address, "dns:///");
  const absl::StatusOr<HostPort> dialled = ParseHostPort("address", address);
  if (!dialled.ok() || dialled->port != server.port) return false;
  const std::string& host = dialled->host;
  if (host == server.host || host == "localhost" || host == HostName()) {
    return true;
  }
  const bool on_several = server.host == "0.0.0.0" || server.host == "[::]" ||
                          server.host == "localhost";
  return on_several && IsNumeric(host);
}

}  // namespace convd
