// Builds the megakernels of a plan, checks them, and records in the tuning
// table whether they beat separate launches. Thread-safe.
#ifndef CONVD_ENGINE_RUNTIME_JOINER_H_
#define CONVD_ENGINE_RUNTIME_JOINER_H_

#include <functional>
#include <memory>
#include <string>

#include "engine/runtime/chooser.h"
#include "engine/runtime/whole_runs.h"

namespace convd {

// Its methods wait for the compiler and the device. They give ABORTED if they
// have settled on separate launches, and the caller should then choose again.
class Joiner {
 public:
  using Compiled = std::shared_ptr<const Executable>;

  Joiner(const DeviceInfo& device, KernelCache& kernels, TuningTable& table);

  // `separate` with the megakernels of `choice`, which have given its results.
  absl::StatusOr<Compiled> Join(const Choice& choice, const Compiled& separate,
                                WholeRuns& runs);
  struct Built {
    Choice choice;
    Compiled executable;
  };
  // Takes the `time` in microseconds of `separate`, and of what `join` builds
  // for each goal that might win. Records which has won, and returns its goal.
  absl::StatusOr<Goal> Contest(
      const Choice& choice, const Compiled& separate,
      const std::function<absl::StatusOr<Built>(Goal)>& join,
      const std::function<absl::StatusOr<double>(const Compiled&)>& time);
  // Calls `attempt`, unless several engines have ended during one for this
  // choice: a megakernel may have crashed or hung them.
  absl::Status Guard(const Choice& choice,
                     const std::function<absl::Status()>& attempt);

 private:
  // A cause that may pass, such as a lack of memory, is returned as it is.
  absl::Status Drop(const Choice& choice, const absl::Status& cause);

  const DeviceInfo& device_;
  KernelCache& kernels_;
  TuningTable& table_;
  const std::string engine_;  // Differs from that of every other engine.
};

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_JOINER_H_
