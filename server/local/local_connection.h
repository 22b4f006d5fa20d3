// One client on the server's host, which speaks convd/v1/local.proto.
#ifndef CONVD_SERVER_LOCAL_LOCAL_CONNECTION_H_
#define CONVD_SERVER_LOCAL_LOCAL_CONNECTION_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "convd/v1/local.pb.h"
#include "ipc/file_descriptor.h"
#include "server/local/reply_writer.h"
#include "server/memory/client_regions.h"
#include "server/run/handlers.h"

namespace convd {

// One thread reads the client's requests, in Serve, and starts them. Their
// results arrive on any thread, in any order, and go to the ReplyWriter. Serve
// returns only when every request has had its reply, so callbacks may refer to
// the connection. `mutex_` guards the table of open requests.
//
// The client is not trusted. Its packets are checked like any request, and the
// server never reads the memory that the client can write: it only tells the
// engine which of those bytes to upload.
//
// A client sends by gRPC whatever has had no reply when the socket closes. So
// the server may close it at any time, and does so for any breach of the
// protocol.
class LocalConnection {
 public:
  // `owner` names the client to Admission. Throws if no thread can be started.
  LocalConnection(FileDescriptor socket, Handlers& handlers,
                  const std::string& owner);

  // Returns once the client has gone, the connection has been ended, or no
  // request has come for `idle_time`.
  void Serve(std::chrono::milliseconds idle_time);

  // These may be called from any thread. After Leave, open requests finish and
  // get their replies. Abort cancels them.
  void Leave();
  void Abort();

 private:
  // False for a breach of the protocol.
  bool Handle(const v1::LocalRequest& request);
  // Null if `id` is not free.
  std::shared_ptr<Event> Open(uint64_t id);
  void Reply(uint64_t id, v1::LocalReply reply,
             const RegionPool::Region& region = nullptr);
  void Cancel(uint64_t id);
  void CancelAll();
  bool HasOpenRequests() const;

  void Allocate(uint64_t id, int64_t bytes);
  absl::StatusOr<LocalTensors> TensorsOf(const v1::LocalRequest& request) const;
  void StartFirstHalf(const v1::LocalRequest& request);
  void Run(const v1::LocalRequest& request, std::shared_ptr<Event> cancelled);
  absl::Status StartRun(const v1::LocalRequest& request,
                        std::shared_ptr<OwnOutputs> outputs,
                        Call<v1::RunResponse> call);
  void FinishRun(uint64_t id, std::chrono::steady_clock::time_point start,
                 OwnOutputs& outputs, absl::StatusOr<v1::RunResponse> result);

  const FileDescriptor socket_;
  Handlers& handlers_;
  ClientRegions regions_;
  std::atomic<bool> leaving_ = false;
  // The run that was announced last, and its half if that was started. Only the
  // thread of Serve uses these.
  uint64_t announced_ = 0;
  std::unique_ptr<FirstHalf> first_half_;
  mutable Mutex mutex_;
  // The cancellation of each request that awaits its reply.
  absl::flat_hash_map<uint64_t, std::shared_ptr<Event>> open_
      ABSL_GUARDED_BY(mutex_);
  ReplyWriter writer_;
};

}  // namespace convd

#endif  // CONVD_SERVER_LOCAL_LOCAL_CONNECTION_H_
