#include "server/telemetry/http_server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <string>
#include <utility>

#include "absl/strings/strip.h"
#include "common/status_macros.h"

namespace convd {
namespace {

constexpr std::chrono::milliseconds kAcceptRetryDelay(10);
// For each read and write. It can be long, since a slow client delays nobody.
constexpr time_t kTimeoutSeconds = 600;

// The thread that serves the connection then finds it closed.
void Drop(const FileDescriptor& socket) { shutdown(socket.get(), SHUT_RDWR); }

}  // namespace

absl::StatusOr<int> BindHttp(httplib::Server& server, const HostPort& address) {
  server.set_socket_options([](socket_t socket) {
    // The default, SO_REUSEPORT, would let a second server share the port.
    httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    fcntl(socket, F_SETFL, O_NONBLOCK);
  });
  // The library tells why it cannot bind only to its logger.
  absl::Status failure = absl::InvalidArgumentError("the host is unknown");
  server.set_error_logger([&](httplib::Error, const httplib::Request*) {
    failure = absl::ErrnoToStatus(errno, "cannot listen");
  });
  const std::string host(
      absl::StripSuffix(absl::StripPrefix(address.host, "["), "]"));
  int port = address.port;
  if (port == 0) {
    port = server.bind_to_any_port(host);
  } else if (!server.bind_to_port(host, port)) {
    port = -1;
  }
  server.set_error_logger(nullptr);
  if (port < 0) return failure;
  return port;
}

HttpServer::~HttpServer() {
  svr_sock_ = INVALID_SOCKET;  // The library's sign that the server stops.
  Drop(listener_);
  if (acceptor_.joinable()) acceptor_.join();
  MutexLock lock(mutex_);
  for (const FileDescriptor& connection : connections_) Drop(connection);
  lock.unlock();
  pool_.shutdown();
}

absl::StatusOr<int> HttpServer::Start(const HostPort& address) {
  ASSIGN_OR_RETURN(const int port, BindHttp(*this, address));
  listener_ = FileDescriptor(svr_sock_);
  acceptor_ = std::thread([this] { AcceptConnections(); });
  return port;
}

void HttpServer::AcceptConnections() {
  MutexLock lock(mutex_);
  while (true) {
    if (!spare_.valid())
      spare_ = FileDescriptor(fcntl(listener_.get(), F_DUPFD_CLOEXEC, 0));
    lock.unlock();
    pollfd listener{.fd = listener_.get(), .events = POLLIN};
    const int ready = poll(&listener, 1, -1);
    lock.lock();
    if (svr_sock_ == INVALID_SOCKET) return;
    if (ready != 1) continue;

    const bool full = connections_.size() == max_connections_;
    if (full) Drop(connections_.front());
    FileDescriptor socket = full ? FileDescriptor() : Accept();
    if (!socket.valid()) {
      connection_ended_.wait_for(lock, kAcceptRetryDelay);
      continue;
    }
    const auto connection =
        connections_.insert(connections_.end(), std::move(socket));
    pool_.enqueue([this, connection] { Serve(connection); });
  }
}

FileDescriptor HttpServer::Accept() {
  const auto accept = [this] {
    return FileDescriptor(accept4(listener_.get(), nullptr, nullptr,
                                  SOCK_NONBLOCK | SOCK_CLOEXEC));
  };
  FileDescriptor socket = accept();
  if (socket.valid() || (errno != EMFILE && errno != ENFILE)) return socket;
  spare_ = FileDescriptor();
  return accept();
}

void HttpServer::Serve(Connections::iterator connection) {
  httplib::detail::SocketStream stream(connection->get(), kTimeoutSeconds, 0,
                                       kTimeoutSeconds, 0);
  bool closed = false;
  // No handler needs the addresses of the connection.
  process_request(stream, "", 0, "", 0, /*close_connection=*/true, closed,
                  nullptr);
  Drop(*connection);
  const MutexLock lock(mutex_);
  // The socket becomes the spare: were it closed, another thread could take its
  // descriptor.
  if (!spare_.valid()) spare_ = std::move(*connection);
  connections_.erase(connection);
  connection_ended_.notify_one();
}

}  // namespace convd
