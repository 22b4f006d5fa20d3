// The plans that failed on this device, which the planner must not offer again.
//
// A failure is recorded as the set of kernels that were under suspicion, and
// blocks every plan that uses all of them. A failed build or launch names one
// kernel. A wrong answer names all those of its plan, so that a kernel which
// many plans share is not lost for another's fault. Thread-safe.
#ifndef CONVD_ENGINE_PLANNER_BLOCKLIST_H_
#define CONVD_ENGINE_PLANNER_BLOCKLIST_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "common/mutex.h"
#include "engine/plan/plan.h"

namespace convd {

using KernelSet = std::set<std::string>;  // Of KernelKey's.

// The kernels of a plan's steps and preparations.
KernelSet KernelsOf(const Plan& plan);

class Blocklist {
 public:
  enum class Failure : uint8_t {
    kBuildOrLaunch,
    kLasting,  // A wrong answer or a crash.
  };

  // Returns whether this set has never been blocked before.
  bool Block(const KernelSet& kernels, Failure failure, std::string reason);
  // A full disk can fail a build, so such plans get another try when there is
  // no other left.
  void ForgetBuildsAndLaunches();
  // Why the plan is blocked, if it is.
  std::optional<std::string> ReasonFor(const Plan& plan) const;

  // The driver runs one of the algorithm's kernels with at most `items` in a
  // work group. Its later plans are made for that limit.
  void LimitGroupSize(const std::string& algorithm, int items);
  std::optional<int> GroupSizeLimit(std::string_view algorithm) const;

  // Grows with each Block. A plan chosen at an older version may be blocked.
  int64_t version() const { return version_; }

 private:
  struct Entry {
    Failure failure;
    std::string reason;
    bool forgotten = false;
  };

  std::atomic<int64_t> version_ = 0;
  mutable Mutex mutex_;
  std::map<KernelSet, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, int, std::less<>> group_sizes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace convd

#endif  // CONVD_ENGINE_PLANNER_BLOCKLIST_H_
