// Shared memory for the tensors of requests, reused because pinning is slow.
#ifndef CONVD_SERVER_MEMORY_REGION_POOL_H_
#define CONVD_SERVER_MEMORY_REGION_POOL_H_

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "common/mutex.h"
#include "server/memory/shared_region.h"

namespace convd {

// Keeps released regions, up to a budget, and drops the least recently used
// first. A region still holds the bytes of its last use: read only the extents
// that an engine has reported as written.
//
// Thread-safe. The regions share the pool's State, so any thread may release
// one, even after the pool is destroyed.
class RegionPool {
 public:
  using Region = std::shared_ptr<const SharedRegion>;

  // Counts a new region of this size against a limit, while the result is kept.
  using Charge = std::function<absl::StatusOr<std::shared_ptr<void>>(int64_t)>;

  // Keeps up to `budget` bytes for reuse, and lends as many to replies.
  explicit RegionPool(int64_t budget, Charge charge = nullptr);

  // Makes two regions in advance, for a first request's inputs and outputs. The
  // pool never drops these spares, and uses them for any size that fits. Other
  // regions are reused only for at least half their size.
  std::vector<Region> MakeSpares();

  // The region returns to the pool when the last pointer to it goes.
  absl::StatusOr<Region> Acquire(int64_t bytes);
  // Frees the regions that are kept for reuse.
  void DropIdle();

  // A pointer to `region` for replies to hold while they are sent. Null if slow
  // readers already hold their share.
  Region LendToReplies(const Region& region);
  int64_t lent_bytes() const;

 private:
  struct State {
    bool IsSpare(const SharedRegion& region) const
        ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
    std::unique_ptr<const SharedRegion> Take(int64_t bytes);
    void Put(std::unique_ptr<const SharedRegion> region);

    const int64_t budget;
    // Bounds the idle regions, and separately those lent to replies.
    const int64_t most_regions;
    Mutex mutex;
    // The most recently used first.
    std::list<std::unique_ptr<const SharedRegion>> idle ABSL_GUARDED_BY(mutex);
    int64_t idle_bytes ABSL_GUARDED_BY(mutex) = 0;
    std::vector<uint64_t> spares ABSL_GUARDED_BY(mutex);  // Their handles.
    int64_t lent_count ABSL_GUARDED_BY(mutex) = 0;
    int64_t lent_bytes ABSL_GUARDED_BY(mutex) = 0;
  };

  absl::StatusOr<std::unique_ptr<const SharedRegion>> Make(int64_t bytes);

  const Charge charge_;
  const std::shared_ptr<State> state_;
};

// `bytes` of a region, for a reply. They are copied if they are few, or if
// `lent`, from LendToReplies, is null.
absl::Cord ReplyData(std::string_view bytes, const RegionPool::Region& lent);

}  // namespace convd

#endif  // CONVD_SERVER_MEMORY_REGION_POOL_H_
