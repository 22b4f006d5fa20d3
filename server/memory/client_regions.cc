#include "server/memory/client_regions.h"

#include <algorithm>
#include <utility>

#include "common/status_macros.h"

namespace convd {
namespace {

// Each is a mapping in the client, and Linux allows a process only so many.
constexpr size_t kMostHeldOutputs = 1024;
// The outputs that a client holds may take one part in so many of the limit.
constexpr int64_t kHeldOutputParts = 8;

RegionPool::Charge ChargeTo(Admission& admission, const std::string& owner) {
  return [&admission, owner](int64_t bytes) {
    return admission.AdmitShared(owner, bytes);
  };
}

}  // namespace

ClientRegions::ClientRegions(const Limits& limits, Admission& admission,
                             const std::string& owner)
    : limit_(limits.max_shared_bytes),
      least_charge_(admission.least_shared_bytes()),
      inputs_(0, ChargeTo(admission, owner)),
      outputs_(std::min(limits.pinned_bytes, limit_ / 2),
               ChargeTo(admission, owner)) {}

absl::StatusOr<ClientRegions::Region> ClientRegions::MakeForInputs(
    int64_t bytes) {
  RETURN_IF_ERROR(CheckLimit("the byte count of a region", bytes,
                             "--max-shared-bytes", limit_));
  if (auto region = inputs_.Acquire(bytes); region.ok()) return region;
  outputs_.DropIdle();
  return inputs_.Acquire(bytes);
}

void ClientRegions::HoldInputs(uint64_t id, Region region) {
  const MutexLock lock(mutex_);
  held_inputs_[id] = std::move(region);
}

bool ClientRegions::HoldOutputs(uint64_t id, Region region) {
  const MutexLock lock(mutex_);
  const bool has_room = held_outputs_.size() < kMostHeldOutputs &&
                        held_output_bytes_ < limit_ / kHeldOutputParts;
  if (++holders_[region->handle()] == 1) {
    held_output_bytes_ += ChargeFor(*region);
  }
  held_outputs_[id] = std::move(region);
  return has_room;
}

bool ClientRegions::Holds(uint64_t id) const {
  const MutexLock lock(mutex_);
  return held_inputs_.contains(id) || held_outputs_.contains(id);
}

ClientRegions::Region ClientRegions::FindInputs(uint64_t id) const {
  const MutexLock lock(mutex_);
  const auto found = held_inputs_.find(id);
  return found == held_inputs_.end() ? nullptr : found->second;
}

void ClientRegions::Release(uint64_t id, bool retire) {
  Region region;  // Declared before the lock, so that it goes after it.
  const MutexLock lock(mutex_);
  if (auto inputs = held_inputs_.extract(id)) {
    region = std::move(inputs.mapped());
  } else if (auto outputs = held_outputs_.extract(id)) {
    region = std::move(outputs.mapped());
    if (retire) region->Retire();
    if (--holders_[region->handle()] == 0) {
      holders_.erase(region->handle());
      held_output_bytes_ -= ChargeFor(*region);
    }
  }
}

int64_t ClientRegions::ChargeFor(const SharedRegion& region) const {
  return std::max(region.bytes(), least_charge_);
}

}  // namespace convd
