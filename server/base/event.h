// Something that happens once, such as the cancellation of a request.
#ifndef CONVD_SERVER_BASE_EVENT_H_
#define CONVD_SERVER_BASE_EVENT_H_

#include <functional>
#include <utility>
#include <vector>

#include "common/mutex.h"

namespace convd {

// Thread-safe. Each listener runs once, with no lock held, on the thread that
// fires the event or, after that, on the one that subscribes. There is no way
// to unsubscribe, so what a listener uses must last while the event can fire.
class Event {
 public:
  // Calls `listener` when the event fires: at once, if it already has.
  void Subscribe(std::function<void()> listener) {
    MutexLock lock(mutex_);
    if (fired_) {
      lock.unlock();
      listener();
    } else {
      listeners_.push_back(std::move(listener));
    }
  }

  void Fire() {
    MutexLock lock(mutex_);
    fired_ = true;
    const auto listeners = std::exchange(listeners_, {});
    lock.unlock();
    for (const auto& listener : listeners) listener();
  }

  bool fired() const {
    const MutexLock lock(mutex_);
    return fired_;
  }

 private:
  mutable Mutex mutex_;
  bool fired_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::function<void()>> listeners_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace convd

#endif  // CONVD_SERVER_BASE_EVENT_H_
