// Tools for tests that call one object from many threads.
#ifndef CONVD_TESTS_SERVER_CONCURRENCY_H_
#define CONVD_TESTS_SERVER_CONCURRENCY_H_

#include <chrono>
#include <functional>
#include <future>
#include <latch>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/event.h"

namespace convd {

// Runs `work(0)` to `work(count - 1)` at once, and waits for them all.
inline void InParallel(int count, const std::function<void(int)>& work) {
  std::latch started(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      started.arrive_and_wait();
      work(index);
    });
  }
}

// The caller's side of an asynchronous call.
template <typename T>
class PendingResult {
 public:
  // The call's callback. Take it once. A second result ends the process.
  std::function<void(absl::StatusOr<T>)> Callback() {
    const auto promise = std::make_shared<std::promise<absl::StatusOr<T>>>();
    result_ = promise->get_future();
    return [promise](absl::StatusOr<T> result) {
      promise->set_value(std::move(result));
    };
  }
  const std::shared_ptr<Event>& cancelled() const { return cancelled_; }

  bool ended() const { return EndsWithin({}); }
  absl::StatusOr<T> Wait() { return result_.get(); }
  // Cancels the call if it has not ended in time, as gRPC does at a deadline.
  absl::StatusOr<T> WaitWithDeadline(std::chrono::microseconds timeout) {
    if (!EndsWithin(timeout)) cancelled_->Fire();
    return Wait();
  }

 private:
  bool EndsWithin(std::chrono::microseconds timeout) const {
    return result_.wait_for(timeout) == std::future_status::ready;
  }

  std::shared_ptr<Event> cancelled_ = std::make_shared<Event>();
  std::future<absl::StatusOr<T>> result_;
};

}  // namespace convd

#endif  // CONVD_TESTS_SERVER_CONCURRENCY_H_
