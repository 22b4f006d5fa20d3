#include "server/telemetry/http_server.h"

#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <list>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace convd {
namespace {

constexpr size_t kMostConnections = 64;  // Past it, the oldest is dropped.
constexpr size_t kLongestRequest = 16 << 10;
constexpr int kAcceptRetryMilliseconds = 10;
constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

FileDescriptor Accept(const FileDescriptor& listener) {
  return FileDescriptor(
      accept4(listener.get(), nullptr, nullptr, kSocketFlags));
}

}  // namespace

struct HttpServer::Connection {
  FileDescriptor socket;
  std::string request;
  std::string unsent;  // Empty until the request is whole.
};

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(
    const HostPort& address, Handler handler) {
  const std::string host(
      absl::StripSuffix(absl::StripPrefix(address.host, "["), "]"));
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (const int error = getaddrinfo(
          host.c_str(), absl::StrCat(address.port).c_str(), &hints, &list)) {
    return absl::InvalidArgumentError(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> found(list,
                                                             freeaddrinfo);
  FileDescriptor listener(
      socket(found->ai_family, SOCK_STREAM | kSocketFlags, 0));
  const int on = 1;
  if (setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) !=
          0 ||
      bind(listener.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return absl::ErrnoToStatus(errno, "cannot listen");
  }
  return std::unique_ptr<HttpServer>(
      new HttpServer(std::move(listener), std::move(handler)));
}

HttpServer::HttpServer(FileDescriptor listener, Handler handler)
    : listener_(std::move(listener)),
      stop_(eventfd(0, EFD_CLOEXEC)),
      handler_(std::move(handler)),
      thread_([this] { Serve(); }) {}

HttpServer::~HttpServer() { eventfd_write(stop_.get(), 1); }

int HttpServer::port() const {
  sockaddr_in6 address{};  // IPv4 has its port in the same place.
  socklen_t size = sizeof address;
  getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

void HttpServer::Serve() {
  std::list<Connection> connections;
  // Closed to accept a probe when the process has no descriptor left.
  FileDescriptor spare;
  while (true) {
    if (!spare.valid()) spare = FileDescriptor(eventfd(0, EFD_CLOEXEC));
    std::vector<pollfd> watched = {{stop_.get(), POLLIN},
                                   {listener_.get(), POLLIN}};
    for (const Connection& connection : connections) {
      watched.emplace_back(connection.socket.get(),
                           connection.unsent.empty() ? POLLIN : POLLOUT);
    }
    poll(watched.data(), watched.size(), -1);
    if (watched[0].revents != 0) return;
    auto next = connections.begin();
    for (size_t index = 2; index < watched.size(); ++index) {
      const bool open = watched[index].revents == 0 || Advance(*next);
      next = open ? std::next(next) : connections.erase(next);
    }
    if (watched[1].revents == 0) continue;
    if (connections.size() == kMostConnections) connections.pop_front();
    FileDescriptor socket = Accept(listener_);
    if (!socket.valid() && (errno == EMFILE || errno == ENFILE)) {
      // The listener stays readable, so this thread would otherwise spin.
      if (!spare.valid()) poll(watched.data(), 1, kAcceptRetryMilliseconds);
      spare = FileDescriptor();
      socket = Accept(listener_);
    }
    if (socket.valid()) connections.push_back({std::move(socket)});
  }
}

bool HttpServer::Advance(Connection& connection) const {
  auto& [socket, request, unsent] = connection;
  if (unsent.empty()) {
    std::array<char, 4096> bytes{};
    const ssize_t count = recv(socket.get(), bytes.data(), bytes.size(), 0);
    if (count <= 0) return count < 0 && errno == EAGAIN;
    request.append(bytes.data(), count);
    if (!absl::StrContains(request, "\r\n\r\n"))
      return request.size() < kLongestRequest;
    std::string_view target = request;
    const Page page =
        absl::ConsumePrefix(&target, "GET ")
            ? handler_(target.substr(0, target.find_first_of(" ?")))
            : Page{"501 Not Implemented", "only GET is served\n"};
    unsent = absl::StrCat(
        "HTTP/1.1 ", page.status,
        "\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8"
        "\r\nConnection: close\r\nContent-Length: ",
        page.body.size(), "\r\n\r\n", page.body);
  }
  const ssize_t sent =
      send(socket.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL);
  if (sent < 0) return errno == EAGAIN;
  return !unsent.erase(0, sent).empty();
}

}  // namespace convd
