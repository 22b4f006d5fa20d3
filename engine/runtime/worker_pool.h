// Threads that run closures, oldest first.
#ifndef CONVD_ENGINE_RUNTIME_WORKER_POOL_H_
#define CONVD_ENGINE_RUNTIME_WORKER_POOL_H_

#include <condition_variable>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "common/mutex.h"

namespace convd {

class WorkerPool {
 public:
  explicit WorkerPool(unsigned threads);
  // Runs all that was posted first.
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

#endif  // CONVD_ENGINE_RUNTIME_WORKER_POOL_H_
