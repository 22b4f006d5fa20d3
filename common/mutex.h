// std::mutex and its lock, with the annotations that let Clang check
// ABSL_GUARDED_BY and ABSL_EXCLUSIVE_LOCKS_REQUIRED. `./dev lint` has it do so.
#ifndef CONVD_COMMON_MUTEX_H_
#define CONVD_COMMON_MUTEX_H_

#include <mutex>

#include "absl/base/thread_annotations.h"

namespace convd {

class ABSL_LOCKABLE Mutex : public std::mutex {};

// A std::unique_lock, so that std::condition_variable can wait on it.
class ABSL_SCOPED_LOCKABLE MutexLock : public std::unique_lock<std::mutex> {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex)
      : unique_lock(mutex) {}
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() {
  }  // NOLINT(modernize-use-equals-default)

  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { unique_lock::lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { unique_lock::unlock(); }
};

}  // namespace convd

#endif  // CONVD_COMMON_MUTEX_H_
