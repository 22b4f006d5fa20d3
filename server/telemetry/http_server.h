// cpp-httplib's server, made to stay reachable when connections or file
// descriptors run out.
#ifndef CONVD_SERVER_TELEMETRY_HTTP_SERVER_H_
#define CONVD_SERVER_TELEMETRY_HTTP_SERVER_H_

#include <condition_variable>
#include <list>
#include <thread>

#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "httplib.h"
#include "ipc/file_descriptor.h"
#include "server/base/address.h"

namespace convd {

// Gives `server` a listening socket that does not block, and returns its port.
absl::StatusOr<int> BindHttp(httplib::Server& server, const HostPort& address);

// The library parses, routes and answers requests, with one thread of its pool
// for each connection. Its own accept loop would queue a probe behind idle
// clients, and spin when the process has no descriptor left. So this class has
// a thread that accepts connections instead. When every thread of the pool has
// a connection, it drops the oldest for a new one. It also keeps a spare
// descriptor, to give up when there is no other. A connection carries one
// request, since one that stayed open could keep that descriptor from a probe.
//
// Set routes as the library documents, then call Start, and none of
// the library's `listen` or `stop`. Handlers run on the pool's threads.
class HttpServer : public httplib::Server {
 public:
  explicit HttpServer(size_t max_connections)
      : max_connections_(max_connections), pool_(max_connections) {}
  // Drops every connection, and waits for the handlers that are running.
  ~HttpServer() override;

  // Returns the port that it listens on. Call it once.
  absl::StatusOr<int> Start(const HostPort& address);

 private:
  using Connections = std::list<FileDescriptor>;

  void AcceptConnections();
  // Returns no descriptor if the connection cannot be accepted now.
  FileDescriptor Accept() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Serve(Connections::iterator connection);

  const size_t max_connections_;
  FileDescriptor listener_;

  Mutex mutex_;
  std::condition_variable connection_ended_;
  Connections connections_ ABSL_GUARDED_BY(mutex_);  // Oldest first.
  FileDescriptor spare_ ABSL_GUARDED_BY(mutex_);

  httplib::ThreadPool pool_;
  std::thread acceptor_;
};

}  // namespace convd

#endif  // CONVD_SERVER_TELEMETRY_HTTP_SERVER_H_
