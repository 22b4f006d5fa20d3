// Memory that the server shares with its engines: a model's constants, or room
// for the tensors of requests.
#ifndef CONVD_SERVER_MEMORY_SHARED_REGION_H_
#define CONVD_SERVER_MEMORY_SHARED_REGION_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "convd/ipc/v1/ipc.pb.h"
#include "ipc/shared_memory.h"
#include "server/base/event.h"

namespace convd {

// An engine maps the region when a request first needs it, and keeps it until
// the SharedRegion is destroyed. A new engine is refilled the same way.
//
// Thread-safe, but for the bytes themselves: each request touches only its own
// extents, and BeginWriting keeps writes apart from a driver's pinning.
class SharedRegion {
 public:
  // `terms` go to each engine with the memory. They have the manifest of a
  // model, or nothing for a region of tensors. `charge` is kept while the
  // region lasts.
  explicit SharedRegion(std::shared_ptr<const SharedMemory> memory,
                        ipc::v1::Lend terms = {},
                        std::shared_ptr<void> charge = nullptr)
      : memory_(std::move(memory)),
        terms_(std::move(terms)),
        charge_(std::move(charge)) {
    static std::atomic<uint64_t> last_handle = 0;
    terms_.set_handle(++last_handle);
  }
  ~SharedRegion() { ended_.Fire(); }

  const std::shared_ptr<const SharedMemory>& memory() const { return memory_; }
  int64_t bytes() const { return std::ssize(memory_->bytes()); }
  const ipc::v1::Lend& terms() const { return terms_; }
  uint64_t handle() const { return terms_.handle(); }
  Event& ended() const { return ended_; }

  // When an engine first maps the region, its driver pins it. The driver may
  // then read the memory and write it back, which would undo a write made
  // meanwhile. So to write to a region that other requests use, hold this lock,
  // and write only if `lendings()` has not changed since the region was taken
  // from the pool.
  std::shared_lock<std::shared_mutex> BeginWriting() const {
    return std::shared_lock(writers_);
  }
  int64_t lendings() const { return lendings_; }
  // Waits for such writers, and returns the terms for an engine that is about
  // to get the memory.
  ipc::v1::Lend BeginLending() const {
    ++lendings_;
    const std::scoped_lock wait(writers_);
    ipc::v1::Lend terms = terms_;
    if (has_client_) {
      unpinned_ = true;
      terms.set_unpinned(true);
    }
    return terms;
  }

  // A client takes no lock to write, so from now on no engine may pin the
  // region. Those that have pinned it keep it so.
  void HandToClient() const { has_client_ = true; }
  // Whether an engine has had to take the region without pinning it.
  bool is_unpinned() const { return unpinned_; }

  // Keeps the region from returning to its pool.
  void Retire() const { retired_ = true; }
  bool is_retired() const { return retired_; }

 private:
  std::shared_ptr<const SharedMemory> memory_;
  ipc::v1::Lend terms_;
  std::shared_ptr<void> charge_;
  mutable Event ended_;
  mutable std::shared_mutex writers_;
  mutable std::atomic<int64_t> lendings_ = 0;
  mutable std::atomic<bool> has_client_ = false;
  mutable std::atomic<bool> unpinned_ = false;
  mutable std::atomic<bool> retired_ = false;
};

}  // namespace convd

#endif  // CONVD_SERVER_MEMORY_SHARED_REGION_H_
