// Shared memory for the tensors of requests, reused because pinning is slow.
#ifndef CONVD_SERVER_REGION_POOL_H_
#define CONVD_SERVER_REGION_POOL_H_

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "server/loan.h"

namespace convd {

// Thread-safe. A region still holds the bytes of its last use: read only the
// extents that an engine has reported as written.
class RegionPool {
 public:
  using Region = std::shared_ptr<const Loan>;

  // Keeps up to `budget` bytes for reuse, and lends as many to replies.
  explicit RegionPool(int64_t budget);

  // Makes the two regions that a request needs, to serve any that is smaller.
  // No other serves one of less than half its size.
  std::vector<Region> MakeSpares();

  // The region returns to the pool when the last pointer to it goes.
  absl::StatusOr<Region> Acquire(int64_t bytes);

  // A pointer to `region` for replies to hold while they are sent. Null if slow
  // readers already hold their share.
  Region LendToReplies(const Region& region);
  int64_t lent_bytes() const;

 private:
  struct State {
    bool IsSpare(const Loan& region) const;
    std::unique_ptr<const Loan> Take(int64_t bytes);
    void Put(std::unique_ptr<const Loan> region);

    const int64_t budget;
    const int64_t most_regions;  // Of idle ones, and of those lent to replies.
    std::mutex mutex;
    std::list<std::unique_ptr<const Loan>> idle;  // The latest first.
    int64_t idle_bytes = 0;
    std::vector<uint64_t> spares;  // Their handles.
    int64_t lent_count = 0;
    int64_t lent_bytes = 0;
  };

  const std::shared_ptr<State> state_;
};

// `bytes` of a region, for a reply. They are copied if they are few, or if
// `lent`, from LendToReplies, is null.
absl::Cord ReplyData(std::string_view bytes, const RegionPool::Region& lent);

}  // namespace convd

#endif  // CONVD_SERVER_REGION_POOL_H_
