#include "server/memory/staging.h"

#include <numeric>
#include <utility>

#include "common/status_macros.h"

namespace convd {
namespace {

constexpr int64_t kAlignment = 256;

Staged At(RegionPool::Region region, int64_t offset, int64_t bytes) {
  Staged staged{.region = std::move(region)};
  staged.extent.set_offset(offset);
  staged.extent.set_length(bytes);
  return staged;
}

}  // namespace

absl::StatusOr<Staged> Staging::Put(const absl::Cord& data) {
  ASSIGN_OR_RETURN(Place place, FindPlace(static_cast<int64_t>(data.size())));
  place.staged.region->memory()->Write(place.staged.extent, data);
  return std::move(place.staged);
}

absl::StatusOr<Staging::Place> Staging::FindPlace(int64_t bytes) {
  // It may be the region's last pointer, so it must outlive the lock.
  RegionPool::Region open;
  MutexLock lock(mutex_);
  open = open_.lock();
  // A step that divides the size leaves no gap between tensors of that size.
  const int64_t step = std::gcd(bytes, kAlignment);
  const int64_t offset = (used_ + step - 1) / step * step;
  if (open && offset + bytes <= open->bytes()) {
    auto writing = open->BeginWriting();
    if (open->lendings() == lendings_) {
      used_ = offset + bytes;
      return Place{At(std::move(open), offset, bytes), std::move(writing)};
    }
  }
  // A large tensor's region is not shared: a small one could hold it for long.
  if (bytes >= shared_bytes_) {
    lock.unlock();
    ASSIGN_OR_RETURN(const RegionPool::Region own, regions_.Acquire(bytes));
    return Place{At(own, 0, bytes)};
  }
  // The lock stays held. Otherwise each caller that came meanwhile would open a
  // region too, and leave it nearly empty.
  ASSIGN_OR_RETURN(const RegionPool::Region region,
                   regions_.Acquire(shared_bytes_));
  open_ = region;
  used_ = bytes;
  lendings_ = region->lendings();
  return Place{At(region, 0, bytes), region->BeginWriting()};
}

}  // namespace convd
