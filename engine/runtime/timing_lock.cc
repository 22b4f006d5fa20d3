#include "engine/runtime/timing_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <cstdlib>

namespace convd {

absl::StatusOr<FileDescriptor> TakeTimingLock(bool timed) {
  const char* path =
      std::getenv("CONVD_TIMING_LOCK");  // NOLINT(concurrency-mt-unsafe)
  if (path == nullptr) return FileDescriptor();
  FileDescriptor file(open(path, O_RDONLY | O_CLOEXEC));
  if (!file.valid() ||
      TEMP_FAILURE_RETRY(flock(file.get(), timed ? LOCK_EX : LOCK_SH)) != 0) {
    return absl::ErrnoToStatus(errno, "cannot lock CONVD_TIMING_LOCK's file");
  }
  return file;
}

}  // namespace convd
