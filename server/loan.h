// Shared memory that engines may borrow.
#ifndef CONVD_SERVER_LOAN_H_
#define CONVD_SERVER_LOAN_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "common/wire/shared_memory.h"
#include "convd/ipc/v1/ipc.pb.h"
#include "server/event.h"

namespace convd {

// An engine maps it when a request first needs it, and keeps it until the Loan
// is destroyed. A new engine is refilled the same way.
class Loan {
 public:
  // `terms` has the manifest of a model, or nothing for a region of tensors.
  explicit Loan(std::shared_ptr<const SharedMemory> memory,
                ipc::v1::Lend terms = {})
      : memory_(std::move(memory)), terms_(std::move(terms)) {
    static std::atomic<uint64_t> last_handle = 0;
    terms_.set_handle(++last_handle);
  }
  ~Loan() { ended_.Fire(); }

  const std::shared_ptr<const SharedMemory>& memory() const { return memory_; }
  int64_t bytes() const { return std::ssize(memory_->bytes()); }
  const ipc::v1::Lend& terms() const { return terms_; }
  uint64_t handle() const { return terms_.handle(); }
  Event& ended() const { return ended_; }

  // A driver may read memory and write it back as it pins it, which would undo
  // a write made meanwhile. So one who writes to a loan that others use holds
  // this lock, and writes only if `lendings` is as it was when it had the loan
  // alone.
  std::shared_lock<std::shared_mutex> BeginWriting() const {
    return std::shared_lock(writers_);
  }
  int64_t lendings() const { return lendings_; }
  // Waits for such writers. Call it before an engine first gets the memory.
  void BeginLending() const {
    ++lendings_;
    const std::scoped_lock wait(writers_);
  }

 private:
  std::shared_ptr<const SharedMemory> memory_;
  ipc::v1::Lend terms_;
  mutable Event ended_;
  mutable std::shared_mutex writers_;
  mutable std::atomic<int64_t> lendings_ = 0;
};

}  // namespace convd

#endif  // CONVD_SERVER_LOAN_H_
