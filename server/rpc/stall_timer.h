// Notices an upload that holds a place in the queue but has stopped arriving.
#ifndef CONVD_SERVER_RPC_STALL_TIMER_H_
#define CONVD_SERVER_RPC_STALL_TIMER_H_

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "grpcpp/alarm.h"

namespace convd {

// Counts the bytes that an upload receives, and checks the count at the end of
// each span of time, on one of gRPC's threads. AddReceived may be called from
// any thread. The timer stops when the last pointer to it is released.
class StallTimer : public std::enable_shared_from_this<StallTimer> {
 public:
  using OnStall = std::function<void(const absl::Status&)>;

  // Calls `on_stall` once, with DEADLINE_EXCEEDED, after a span of `seconds` in
  // which less than a MiB arrived. The call may race with the timer's release.
  static std::shared_ptr<StallTimer> Start(double seconds, OnStall on_stall);

  void AddReceived(size_t bytes) { bytes_in_span_ += bytes; }

 private:
  StallTimer(double seconds, OnStall on_stall)
      : seconds_(seconds), on_stall_(std::move(on_stall)) {}

  void StartSpan();
  void EndSpan();

  const double seconds_;
  const OnStall on_stall_;
  std::atomic<size_t> bytes_in_span_ = 0;
  std::unique_ptr<grpc::Alarm> alarm_;  // Each alarm sets the next.
};

}  // namespace convd

#endif  // CONVD_SERVER_RPC_STALL_TIMER_H_
