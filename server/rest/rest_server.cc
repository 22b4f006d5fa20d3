#include "server/rest/rest_server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <condition_variable>
#include <list>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/status_macros.h"
#include "server/rest/response_body.h"
#include "server/rest/tls_contexts.h"
#include "server/telemetry/http_server.h"

namespace convd {
namespace {

using httplib::Request;
using httplib::Response;

constexpr std::chrono::milliseconds kAcceptRetryDelay(10);
// The library matches paths with a recursive regular expression.
constexpr size_t kLongestPath = 1024;

// What the reply that this thread is sending needs of its connection. The
// library gives a handler no other way to reach that.
struct Exchange {
  Admission::Ticket unread;
  bool failed = false;  // The request's body may then be unread.
};
thread_local Exchange current;

class LibraryRequest final : public RestRequest {
 public:
  // `reader` is null if the request can have no body.
  LibraryRequest(const Request& request, const httplib::ContentReader* reader)
      : request_(request), reader_(reader) {}

  std::string_view method() const override { return request_.method; }
  std::string_view path() const override { return request_.path; }
  std::optional<std::string> Header(const char* name) const override {
    if (!request_.has_header(name)) return std::nullopt;
    return request_.get_header_value(name);
  }
  std::optional<std::string> Query(const char* name) const override {
    if (!request_.has_param(name)) return std::nullopt;
    return request_.get_param_value(name);
  }
  std::string peer() const override {
    return absl::StrCat(request_.remote_addr, ":", request_.remote_port);
  }
  bool IsAbandoned() const override { return request_.is_connection_closed(); }
  bool ReadBody(
      const std::function<bool(std::string_view)>& take) const override {
    return reader_ == nullptr || (*reader_)([&](const char* data, size_t size) {
             return take({data, size});
           });
  }

 private:
  const Request& request_;
  const httplib::ContentReader* const reader_;
};

void Send(RestReply reply, Response& response) {
  response.status = reply.status;
  for (const auto& [name, value] : reply.headers)
    response.set_header(name, value);
  if (!reply.body.empty())
    response.set_content(std::move(reply.body), reply.content_type);
  current.unread = std::move(reply.unread);
}

}  // namespace

class RestServer::Connections : public httplib::Server {
 public:
  Connections(const ServeOptions& options, int64_t most, RestHandlers& handlers)
      : most_(most),
        stall_(absl::ToTimeval(
            absl::Seconds(options.limits.chunk_timeout_seconds))),
        longest_life_(absl::Seconds(options.max_connection_age_seconds)) {
    if (!options.security.tls_cert.empty()) tls_.emplace(options.security);
    // The handlers have the limit, and name it. This one only ends the reading
    // of a body that they have refused.
    set_payload_max_length(2 * options.limits.max_message_bytes + (1 << 20));
    set_keep_alive_timeout(absl::ToInt64Seconds(longest_life_));
    set_keep_alive_max_count(INT32_MAX);
    set_pre_routing_handler(
        [&handlers](const Request& request, Response& response) {
          if (request.method == "POST" && request.path.size() <= kLongestPath)
            return HandlerResponse::Unhandled;
          Send(handlers.Answer(LibraryRequest(request, nullptr)), response);
          return HandlerResponse::Handled;
        });
    Post(R"([\s\S]*)", [&handlers](const Request& request, Response& response,
                                   const httplib::ContentReader& reader) {
      Send(handlers.Answer(LibraryRequest(request, &reader)), response);
    });
    set_error_handler([](const Request& request, Response& response) {
      current.failed = true;
      if (!response.body.empty() || request.path.ends_with("/ready")) return;
      response.set_content(ErrorJson(httplib::status_message(response.status)),
                           "application/json");
    });
  }

  ~Connections() override {
    Drain({});
    MutexLock lock(mutex_);
    for (const Connection& connection : open_)
      shutdown(connection.socket.get(), SHUT_RDWR);
    ended_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return open_.empty();
    });
    if (last_ended_.joinable()) last_ended_.join();
  }

  absl::StatusOr<int> Start(const HostPort& address) {
    ASSIGN_OR_RETURN(const int port, BindHttp(*this, address));
    listener_ = FileDescriptor(svr_sock_);
    acceptor_ = std::thread([this] { AcceptConnections(); });
    return port;
  }

  void Drain(std::chrono::system_clock::time_point deadline) {
    draining_ = true;
    shutdown(listener_.get(), SHUT_RDWR);
    if (acceptor_.joinable()) acceptor_.join();
    MutexLock lock(mutex_);
    for (const Connection& connection : open_) {
      if (connection.is_idle) shutdown(connection.socket.get(), SHUT_RD);
    }
    ended_.wait_until(lock, deadline,
                      [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
                        return open_.empty();
                      });
  }

 private:
  struct Connection {
    FileDescriptor socket;
    bool is_idle = true;  // Guarded by `mutex_`, as is the thread.
    std::thread thread;
  };
  using Place = std::list<Connection>::iterator;

  void AcceptConnections() {
    while (!draining_) {
      pollfd listener{.fd = listener_.get(), .events = POLLIN};
      poll(&listener, 1, -1);
      FileDescriptor socket(
          accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!socket.valid()) {
        std::this_thread::sleep_for(kAcceptRetryDelay);
        continue;
      }
      const MutexLock lock(mutex_);
      if (std::ssize(open_) >= most_) continue;
      const auto place = open_.insert(open_.end(), {std::move(socket)});
      try {
        place->thread = std::thread([this, place] {
          Serve(*place);
          End(place);
        });
      } catch (const std::system_error&) {
        open_.erase(place);
      }
    }
  }

  void Serve(Connection& connection) {
    const int socket = connection.socket.get();
    httplib::set_socket_opt(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &stall_, sizeof stall_);
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &stall_, sizeof stall_);
    const auto [seconds, micros] = stall_;
    if (!tls_) {
      httplib::detail::SocketStream stream(socket, seconds, micros, seconds,
                                           micros);
      return Converse(connection, stream);
    }
    const TlsContexts::Session session = tls_->NewSession(socket);
    if (!session || SSL_accept(session.get()) != 1) return;
    httplib::detail::SSLSocketStream stream(socket, session.get(), seconds,
                                            micros, seconds, micros);
    Converse(connection, stream);
    SSL_shutdown(session.get());
  }

  // An old connection is closed after a reply that says so, and the client then
  // finds new replicas. One that is idle for that long is just closed.
  void Converse(Connection& connection, httplib::Stream& stream) {
    const absl::Time end_of_life = absl::Now() + longest_life_;
    std::string peer;
    int port = 0;
    stream.get_remote_ip_and_port(peer, port);
    pollfd next{.fd = connection.socket.get(), .events = POLLIN};
    const auto idle_ms =
        static_cast<int>(absl::ToInt64Milliseconds(longest_life_));
    while (stream.is_readable() ||
           TEMP_FAILURE_RETRY(poll(&next, 1, idle_ms)) == 1) {
      const bool is_last =
          !SetIdle(connection, false) || absl::Now() > end_of_life;
      bool closed = false;
      const bool sent =
          process_request(stream, peer, port, "", 0, is_last, closed, nullptr);
      if (std::exchange(current, {}).failed || !sent || closed || is_last ||
          !SetIdle(connection, true))
        return;
    }
  }

  // False once the server drains.
  bool SetIdle(Connection& connection, bool is_idle) {
    const MutexLock lock(mutex_);
    connection.is_idle = is_idle;
    return !draining_;
  }

  // A thread cannot join itself, so each one joins the one that ended before.
  void End(Place place) {
    MutexLock lock(mutex_);
    std::thread previous = std::exchange(last_ended_, std::move(place->thread));
    open_.erase(place);
    ended_.notify_all();
    lock.unlock();
    if (previous.joinable()) previous.join();
  }

  const int64_t most_;
  const timeval stall_;
  const absl::Duration longest_life_;
  std::optional<TlsContexts> tls_;
  FileDescriptor listener_;
  std::atomic<bool> draining_ = false;
  std::thread acceptor_;

  Mutex mutex_;
  std::condition_variable ended_;
  std::list<Connection> open_ ABSL_GUARDED_BY(mutex_);
  std::thread last_ended_ ABSL_GUARDED_BY(mutex_);
};

RestServer::RestServer(const ServeOptions& options, int64_t max_connections,
                       RestHandlers& handlers)
    : connections_(
          std::make_unique<Connections>(options, max_connections, handlers)) {}

RestServer::~RestServer() = default;

absl::StatusOr<int> RestServer::Start(const HostPort& address) {
  return connections_->Start(address);
}

void RestServer::Drain(std::chrono::system_clock::time_point deadline) {
  connections_->Drain(deadline);
}

}  // namespace convd
