// Pinned memory for the inputs of requests, from their arrival to their reply.
#ifndef CONVD_SERVER_STAGING_H_
#define CONVD_SERVER_STAGING_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "convd/ipc/v1/ipc.pb.h"
#include "server/region_pool.h"

namespace convd {

// Bytes in a region, which stays out of its pool while they are held.
struct Staged {
  RegionPool::Region region;
  ipc::v1::Extent extent;
};

// Thread-safe. Tensors of one size that arrive in a row lie end to end, so that
// a batch of them reaches the device in few transfers.
class Staging {
 public:
  // Smaller tensors share regions of `shared_bytes`, which one of them may keep
  // from reuse.
  Staging(RegionPool& regions, int64_t shared_bytes)
      : regions_(regions), shared_bytes_(shared_bytes) {}

  // Copies `data` on the caller's thread, while others copy theirs.
  absl::StatusOr<Staged> Put(const absl::Cord& data);

 private:
  struct Place {
    Staged staged;
    std::shared_lock<std::shared_mutex> writing;
  };

  absl::StatusOr<Place> FindPlace(int64_t bytes);

  RegionPool& regions_;
  const int64_t shared_bytes_;
  std::mutex mutex_;
  std::weak_ptr<const Loan> open_;  // It has nothing from `used_` on.
  int64_t used_ = 0;
  int64_t lendings_ = 0;  // Its own, when it was opened.
};

}  // namespace convd

#endif  // CONVD_SERVER_STAGING_H_
