// Lets no kernel serve a caller before it has given the right answer to a known
// problem on this device and driver.
//
// A check compiles a plan's kernels, and runs those that have no verdict yet on
// made-up data. A pass is kept with each compiled kernel. A plan that fails to
// build, to launch or to give the right answer is dropped: it is logged, and
// goes on the blocklist, so that the planner offers the next one. Wrong answers
// and crashes of the driver are kept on disk too, for later engines.
//
// Thread-safe. The checks wait for the compiler and the device. They give
// ABORTED if they dropped the plan, and the caller should then choose again.
#ifndef CONVD_ENGINE_RUNTIME_CHECKER_H_
#define CONVD_ENGINE_RUNTIME_CHECKER_H_

#include <filesystem>
#include <functional>
#include <string>

#include "common/mutex.h"
#include "engine/algorithms/workload.h"
#include "engine/check/known_problem.h"
#include "engine/planner/planner.h"
#include "engine/runtime/executor.h"

namespace convd {

class Checker {
 public:
  // An empty `folder` keeps nothing on disk.
  Checker(const DeviceInfo& device, KernelCache& kernels, Executor& executor,
          const std::filesystem::path& folder);

  Blocklist& blocklist() { return blocklist_; }
  // Whether the plan can serve at once: all its kernels have passed.
  bool IsChecked(const Plan& plan) const;
  bool IsChecked(const Dispatch& dispatch) const {
    return kernels_.IsChecked(dispatch);
  }

  // `plan` is one of the planner's for `workload`. With `specialized`, its
  // specialized form is checked too.
  absl::Status Check(const Workload& workload, const Plan& plan,
                     bool specialized);
  // Checks a layer's plan at its own size, whatever verdicts its kernels have.
  absl::Status CheckAtFullSize(const Problem& problem, const Plan& plan,
                               bool specialized);

  // If `status` reports a refused launch, drops the plans with that kernel, and
  // gives ABORTED. Any other status is returned as it is.
  absl::Status DropIfRefused(const absl::Status& status);
  // Calls `attempt`, which chooses plans and checks them, until it drops none.
  absl::Status UntilNoneIsDropped(const std::function<absl::Status()>& attempt);

 private:
  absl::Status Build(const Plan& plan);
  // These two take a plan whose kernels are built.
  absl::Status CheckLayer(const Problem& problem, const Plan& plan);
  absl::Status CheckOnSample(const Workload& workload, const Plan& plan);
  absl::Status CheckOnStandIn(const Problem& stand_in, const Plan& plan);
  // A check may need more memory than a run, and the generic form can serve.
  absl::Status DropIfExhausted(const absl::Status& status,
                               const Plan& specialized);
  absl::Status RunLayer(const Problem& problem, const Plan& plan);
  // Runs them, and records the verdict for the kernels of `subject`.
  absl::Status Run(std::span<const KnownProblem> problems, const Plan& subject);
  // The same, but a crash drops the plan for the next engine. A crash may be
  // another job's, so this is only for plans that others can replace.
  absl::Status RunWithCrashNote(std::span<const KnownProblem> problems,
                                const Plan& subject);
  absl::Status Drop(const KernelSet& kernels, Blocklist::Failure failure,
                    const std::string& reason);

  const DeviceInfo& device_;
  KernelCache& kernels_;
  Executor& executor_;
  Blocklist blocklist_;
  std::filesystem::path file_;  // Has a DropRecord for each lasting failure.
  Mutex file_mutex_;            // Held while `file_` is read and rewritten.
  Mutex run_mutex_;             // Held while there is a crash note.
};

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_CHECKER_H_
