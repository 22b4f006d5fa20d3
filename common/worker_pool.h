// A pool of threads that run closures.
#ifndef CONVD_COMMON_WORKER_POOL_H_
#define CONVD_COMMON_WORKER_POOL_H_

#include <condition_variable>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "common/mutex.h"

namespace convd {

// A fixed number of threads take closures from one unbounded queue, oldest
// first, and run them with no lock held. Thread-safe: Post never waits for a
// closure to run.
class WorkerPool {
 public:
  explicit WorkerPool(unsigned threads);
  // Waits until every closure that was posted has run.
  ~WorkerPool();

  void Post(std::function<void()> work);
  size_t waiting() const;

 private:
  void Serve();

  mutable Mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> queue_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> threads_;
};

}  // namespace convd

#endif  // CONVD_COMMON_WORKER_POOL_H_
