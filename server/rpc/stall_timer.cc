#include "server/rpc/stall_timer.h"

#include <chrono>

#include "absl/strings/str_cat.h"
#include "server/base/seconds.h"

namespace convd {

std::shared_ptr<StallTimer> StallTimer::Start(double seconds,
                                              OnStall on_stall) {
  std::shared_ptr<StallTimer> timer(
      new StallTimer(seconds, std::move(on_stall)));
  timer->StartSpan();
  return timer;
}

void StallTimer::StartSpan() {
  alarm_ = std::make_unique<grpc::Alarm>();
  alarm_->Set(std::chrono::system_clock::now() + Milliseconds(seconds_),
              [weak = weak_from_this()](bool expired) {
                const std::shared_ptr<StallTimer> timer = weak.lock();
                if (timer && expired) timer->EndSpan();
              });
}

void StallTimer::EndSpan() {
  constexpr size_t kLeastBytes = 1 << 20;
  if (bytes_in_span_.exchange(0) >= kLeastBytes) return StartSpan();
  on_stall_(absl::DeadlineExceededError(
      absl::StrCat("the request neither ended nor brought another MiB in ",
                   seconds_, " s, which is --chunk-timeout")));
}

}  // namespace convd
