#include "server/memory/region_pool.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "common/status_macros.h"
#include "server/memory/admission.h"
#include "server/memory/open_files.h"

namespace convd {
namespace {

constexpr int64_t kSmallestRegion = 64 << 10;
constexpr int64_t kLargestSpare = 32 << 20;
constexpr int64_t kMostRegions = 256;  // Each holds a file descriptor.
constexpr size_t kCopiedReplyBytes = 16 << 10;

// Four sizes to each doubling, so that at most a fifth is wasted.
int64_t SizeClass(int64_t bytes) {
  if (bytes <= kSmallestRegion) return kSmallestRegion;
  const auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(bytes) / 4);
  return (bytes + step - 1) / step * step;
}

}  // namespace

RegionPool::RegionPool(int64_t budget, Charge charge)
    : charge_(std::move(charge)),
      state_(new State{
          .budget = budget,
          .most_regions = std::min(kMostRegions, ShareOpenFiles().regions)}) {}

bool RegionPool::State::IsSpare(const SharedRegion& region) const {
  return std::ranges::count(spares, region.handle()) > 0;
}

std::unique_ptr<const SharedRegion> RegionPool::State::Take(int64_t bytes) {
  const MutexLock lock(mutex);
  auto best = idle.end();
  for (auto next = idle.begin(); next != idle.end(); ++next) {
    const int64_t size = (*next)->bytes();
    const bool serves = size >= bytes && (size <= 2 * bytes || IsSpare(**next));
    if (serves && (best == idle.end() || size < (*best)->bytes())) best = next;
  }
  if (best == idle.end()) return nullptr;
  std::unique_ptr<const SharedRegion> region = std::move(*best);
  idle.erase(best);
  idle_bytes -= region->bytes();
  return region;
}

void RegionPool::State::Put(std::unique_ptr<const SharedRegion> region) {
  if (region->bytes() > budget || region->is_retired()) return;
  // Declared before the lock, so that they are unmapped after its release.
  std::list<std::unique_ptr<const SharedRegion>> dropped;
  const MutexLock lock(mutex);
  idle_bytes += region->bytes();
  idle.push_front(std::move(region));
  for (auto kept = idle.end();
       kept != idle.begin() &&
       (idle_bytes > budget || std::ssize(idle) > most_regions);) {
    const auto oldest = std::prev(kept);
    if (IsSpare(**oldest)) {
      kept = oldest;
    } else {
      idle_bytes -= (*oldest)->bytes();
      dropped.splice(dropped.end(), idle, oldest);
    }
  }
}

std::vector<RegionPool::Region> RegionPool::MakeSpares() {
  std::vector<Region> made;
  for (int count = 0; count < 2; ++count) {
    auto region = Acquire(std::min(kLargestSpare, state_->budget / 16));
    if (!region.ok()) break;
    const MutexLock lock(state_->mutex);
    state_->spares.push_back((*region)->handle());
    made.push_back(*std::move(region));
  }
  return made;
}

absl::StatusOr<RegionPool::Region> RegionPool::Acquire(int64_t bytes) {
  const int64_t size = SizeClass(bytes);
  std::unique_ptr<const SharedRegion> region = state_->Take(size);
  if (!region) {
    ASSIGN_OR_RETURN(region, Make(size));
  }
  return Region(region.release(),
                [state = state_](const SharedRegion* returned) {
                  state->Put(std::unique_ptr<const SharedRegion>(returned));
                });
}

absl::StatusOr<std::unique_ptr<const SharedRegion>> RegionPool::Make(
    int64_t bytes) {
  absl::StatusOr<std::shared_ptr<void>> charge = std::shared_ptr<void>();
  if (charge_) charge = charge_(bytes);
  if (!charge.ok()) {
    DropIdle();
    charge = charge_(bytes);
  }
  RETURN_IF_ERROR(charge.status());
  auto memory = SharedMemory::Create(bytes);
  // Other requests hold the descriptors or the memory, and will return them.
  if (absl::IsResourceExhausted(memory.status())) {
    return TryAgainLater(memory.status().message());
  }
  RETURN_IF_ERROR(memory.status());
  return std::make_unique<const SharedRegion>(
      *std::move(memory), ipc::v1::Lend(), *std::move(charge));
}

void RegionPool::DropIdle() {
  // Declared before the lock, so that they are unmapped after its release.
  std::list<std::unique_ptr<const SharedRegion>> dropped;
  const MutexLock lock(state_->mutex);
  dropped.swap(state_->idle);
  state_->idle_bytes = 0;
}

RegionPool::Region RegionPool::LendToReplies(const Region& region) {
  const MutexLock lock(state_->mutex);
  if (state_->lent_count == state_->most_regions ||
      region->bytes() > state_->budget - state_->lent_bytes) {
    return nullptr;
  }
  ++state_->lent_count;
  state_->lent_bytes += region->bytes();
  return {region.get(), [state = state_, region](const SharedRegion* /*lent*/) {
            const MutexLock lock(state->mutex);
            --state->lent_count;
            state->lent_bytes -= region->bytes();
          }};
}

int64_t RegionPool::lent_bytes() const {
  const MutexLock lock(state_->mutex);
  return state_->lent_bytes;
}

absl::Cord ReplyData(std::string_view bytes, const RegionPool::Region& lent) {
  return lent && bytes.size() > kCopiedReplyBytes
             ? absl::MakeCordFromExternal(bytes, [lent] {})
             : absl::Cord(bytes);
}

}  // namespace convd
