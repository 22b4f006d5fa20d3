// Pinned memory for the inputs of requests, from their arrival to their reply.
#ifndef CONVD_SERVER_MEMORY_STAGING_H_
#define CONVD_SERVER_MEMORY_STAGING_H_

#include <cstdint>
#include <memory>
#include <shared_mutex>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "common/mutex.h"
#include "convd/ipc/v1/ipc.pb.h"
#include "server/memory/region_pool.h"

namespace convd {

// Bytes in a region, which stays out of its pool while they are held.
struct Staged {
  RegionPool::Region region;
  ipc::v1::Extent extent;
};

// Copies inputs into regions. Small tensors share a region, in order of
// arrival. Those of one size then lie end to end, so that a batch of them
// reaches the device in few transfers.
//
// Thread-safe. `mutex_` is held to reserve a tensor's place, but not to copy
// it.
class Staging {
 public:
  // Tensors of less than `shared_bytes` share regions of that size. A region
  // returns to the pool only when all of its tensors are released.
  Staging(RegionPool& regions, int64_t shared_bytes)
      : regions_(regions), shared_bytes_(shared_bytes) {}

  // Copies `data` on the caller's thread, while others copy theirs.
  absl::StatusOr<Staged> Put(const absl::Cord& data);

  // Room for a tensor that its caller writes. No engine can be given the region
  // until `writing` is released, so release it before any run is submitted.
  struct Place {
    Staged staged;
    std::shared_lock<std::shared_mutex> writing;
  };
  absl::StatusOr<Place> FindPlace(int64_t bytes);

 private:
  RegionPool& regions_;
  const int64_t shared_bytes_;
  Mutex mutex_;
  // The region that is being filled. It is free from `used_` on.
  std::weak_ptr<const SharedRegion> open_ ABSL_GUARDED_BY(mutex_);
  int64_t used_ ABSL_GUARDED_BY(mutex_) = 0;
  // What that region's lendings() was when it came from the pool.
  int64_t lendings_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace convd

#endif  // CONVD_SERVER_MEMORY_STAGING_H_
