// The ShareMemory RPC, apart from gRPC, and the connections that it opens.
#ifndef CONVD_SERVER_LOCAL_LOCAL_SERVICE_H_
#define CONVD_SERVER_LOCAL_LOCAL_SERVICE_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/mutex.h"
#include "convd/v1/service.pb.h"
#include "server/base/address.h"
#include "server/run/handlers.h"

namespace convd {

class LocalConnection;

// The server listens on no Unix socket of its own. The client does, and names
// its socket in a gRPC call, so whatever guards gRPC guards shared memory too.
//
// Each connection has a thread, which keeps it in `connections_` while it
// serves. Thread-safe.
class LocalService {
 public:
  // Ties a connection to the token of the call that opened it, as Tokens::Watch
  // does.
  using WatchToken = absl::FunctionRef<std::shared_ptr<void>(
      std::function<void(const absl::Status&)>)>;

  // A connection ends once it has had no request for `idle_time`.
  LocalService(Handlers& handlers, std::chrono::milliseconds idle_time)
      : handlers_(handlers), idle_time_(idle_time) {}
  // Aborts the connections, and waits for their runs, so the engines must have
  // been stopped or be answering.
  ~LocalService();

  // Until then, every client is declined.
  void Start(ListenAddress listening);

  // An error says why the client is declined.
  absl::Status Connect(const v1::ShareMemoryRequest& request,
                       WatchToken watch_token);

  // Takes no more clients or runs, and waits until the open runs have had their
  // replies, or until `deadline`.
  void Drain(std::chrono::system_clock::time_point deadline);

 private:
  using ConnectionPtr = std::shared_ptr<LocalConnection>;

  void Serve(const ConnectionPtr& connection, std::shared_ptr<void> token_watch,
             Admission::Ticket ticket);

  Handlers& handlers_;
  const std::chrono::milliseconds idle_time_;
  Mutex mutex_;
  std::condition_variable ended_;
  bool open_ ABSL_GUARDED_BY(mutex_) = false;
  ListenAddress listening_ ABSL_GUARDED_BY(mutex_);
  int64_t last_client_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_set<ConnectionPtr> connections_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace convd

#endif  // CONVD_SERVER_LOCAL_LOCAL_SERVICE_H_
