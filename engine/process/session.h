// Turns the server's requests into calls of an Engine.
#ifndef CONVD_ENGINE_PROCESS_SESSION_H_
#define CONVD_ENGINE_PROCESS_SESSION_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "convd/ipc/v1/ipc.pb.h"
#include "engine/runtime/engine.h"
#include "ipc/channel.h"

namespace convd {

// It trusts the server, which has validated every request. Callbacks refer to
// it, so it must last as long as the process.
class Session {
 public:
  explicit Session(Channel& channel) : channel_(channel) {}

  // Returns when the server closes the channel.
  void Serve();

 private:
  // A region or a model.
  struct Borrowed {
    std::shared_ptr<SharedMemory> memory;
    std::shared_ptr<void> pin;  // After `memory`, so that it goes first.
    std::shared_ptr<const Model> model;
  };

  // Each of these sends a reply, now or later, unless it returns an error.
  absl::Status Handle(const ipc::v1::Request& request,
                      const FileDescriptor& attachment);
  absl::Status Open(uint64_t id, const ipc::v1::Open& open);
  absl::Status Warm(const ipc::v1::Request& request);
  absl::Status Run(const ipc::v1::Request& request);
  absl::Status Explain(uint64_t id, const ipc::v1::Explain& explain);
  absl::Status Permute(const ipc::v1::Request& request);

  absl::StatusOr<Borrowed> Borrow(const ipc::v1::Lend& lend,
                                  const FileDescriptor& fd);
  absl::StatusOr<const Borrowed*> Find(uint64_t handle) const;
  void Release(uint64_t handle);
  void Cancel(uint64_t id);
  void Reply(uint64_t id, ipc::v1::Reply reply);  // Thread-safe.

  Channel& channel_;
  std::unique_ptr<Engine> engine_;
  // A failure to borrow is reported to the requests that use the handle.
  absl::flat_hash_map<uint64_t, absl::StatusOr<Borrowed>> borrowed_;

  Mutex mutex_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<std::atomic<bool>>>
      cancel_flags_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace convd

#endif  // CONVD_ENGINE_PROCESS_SESSION_H_
