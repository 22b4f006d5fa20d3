// Lets engines that share a GPU tune at the same time, as a benchmark's do.
#ifndef CONVD_ENGINE_RUNTIME_TIMING_LOCK_H_
#define CONVD_ENGINE_RUNTIME_TIMING_LOCK_H_

#include "absl/status/statusor.h"
#include "ipc/file_descriptor.h"

namespace convd {

// If CONVD_TIMING_LOCK names a file, waits for a lock on it, which lasts as
// long as the result. A `timed` job has the lock to itself, and others share
// it.
absl::StatusOr<FileDescriptor> TakeTimingLock(bool timed);

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_TIMING_LOCK_H_
