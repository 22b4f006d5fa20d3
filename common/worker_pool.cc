#include "common/worker_pool.h"

#include <utility>

namespace convd {

WorkerPool::WorkerPool(unsigned threads) {
  while (threads_.size() < threads) threads_.emplace_back([this] { Serve(); });
}

WorkerPool::~WorkerPool() {
  const MutexLock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

void WorkerPool::Post(std::function<void()> work) {
  const MutexLock lock(mutex_);
  queue_.push_back(std::move(work));
  changed_.notify_one();
}

size_t WorkerPool::waiting() const {
  const MutexLock lock(mutex_);
  return queue_.size();
}

void WorkerPool::Serve() {
  while (true) {
    MutexLock lock(mutex_);
    changed_.wait(lock, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return closed_ || !queue_.empty();
    });
    if (queue_.empty()) return;
    const std::function<void()> work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    work();
  }
}

}  // namespace convd
