#include "server/staging.h"

#include <algorithm>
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
  ASSIGN_OR_RETURN(Staged staged, Reserve(static_cast<int64_t>(data.size())));
  staged.region->memory()->Write(staged.extent, data);
  return staged;
}

absl::StatusOr<Staged> Staging::Reserve(int64_t bytes) {
  std::unique_lock lock(mutex_);
  // A step that divides the size leaves no gap between tensors of that size.
  const int64_t step = std::gcd(bytes, kAlignment);
  const int64_t offset = (used_ + step - 1) / step * step;
  RegionPool::Region open = open_.lock();
  if (open && offset + bytes <= open->bytes()) {
    used_ = offset + bytes;
    return At(std::move(open), offset, bytes);
  }
  lock.unlock();  // A new region takes long to make.
  ASSIGN_OR_RETURN(RegionPool::Region region,
                   regions_.Acquire(std::max(bytes, shared_bytes_)));
  // A large tensor's region is not shared: a small one could hold it for long.
  if (bytes < shared_bytes_) {
    lock.lock();
    open_ = region;
    used_ = bytes;
  }
  return At(std::move(region), 0, bytes);
}

}  // namespace convd
