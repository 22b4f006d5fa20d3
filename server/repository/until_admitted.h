// A load has no caller who could try again, so it waits for room in the queue,
// which the old version's calls may fill.
#ifndef CONVD_SERVER_REPOSITORY_UNTIL_ADMITTED_H_
#define CONVD_SERVER_REPOSITORY_UNTIL_ADMITTED_H_

#include <thread>

#include "absl/functional/function_ref.h"
#include "server/memory/admission.h"

namespace convd {

// Repeats `attempt` while it fails with a hint to try again.
inline absl::Status UntilAdmitted(absl::FunctionRef<absl::Status()> attempt) {
  while (true) {
    absl::Status status = attempt();
    const auto delay = RetryHint(status);
    if (!delay) return status;
    std::this_thread::sleep_for(*delay);
  }
}

}  // namespace convd

#endif  // CONVD_SERVER_REPOSITORY_UNTIL_ADMITTED_H_
