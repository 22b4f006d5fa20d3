#include "engine/planner/blocklist.h"

#include <algorithm>
#include <utility>

#include "engine/source/source.h"

namespace convd {

KernelSet KernelsOf(const Plan& plan) {
  KernelSet kernels;
  for (const Dispatch* dispatch : DispatchesOf(plan)) {
    kernels.insert(KernelKey(*dispatch));
  }
  return kernels;
}

bool Blocklist::Block(const KernelSet& kernels, Failure failure,
                      std::string reason) {
  const MutexLock lock(mutex_);
  const bool is_new =
      entries_.insert_or_assign(kernels, Entry{failure, std::move(reason)})
          .second;
  ++version_;
  return is_new;
}

void Blocklist::ForgetBuildsAndLaunches() {
  const MutexLock lock(mutex_);
  for (auto& [kernels, entry] : entries_) {
    entry.forgotten = entry.failure == Failure::kBuildOrLaunch;
  }
}

std::optional<std::string> Blocklist::ReasonFor(const Plan& plan) const {
  if (version_ == 0) return std::nullopt;  // Saves printing the kernels' keys.
  const KernelSet used = KernelsOf(plan);
  const MutexLock lock(mutex_);
  for (const auto& [kernels, entry] : entries_) {
    if (!entry.forgotten && std::ranges::includes(used, kernels)) {
      return entry.reason;
    }
  }
  return std::nullopt;
}

void Blocklist::LimitGroupSize(const std::string& algorithm, int items) {
  const MutexLock lock(mutex_);
  int& limit = group_sizes_.try_emplace(algorithm, items).first->second;
  limit = std::min(limit, items);
}

std::optional<int> Blocklist::GroupSizeLimit(std::string_view algorithm) const {
  const MutexLock lock(mutex_);
  const auto found = group_sizes_.find(algorithm);
  return found == group_sizes_.end() ? std::nullopt
                                     : std::optional(found->second);
}

}  // namespace convd
