// Counts the memory that importing one model holds, before it is allocated.
#ifndef CONVD_SERVER_ONNX_MEMORY_METER_H_
#define CONVD_SERVER_ONNX_MEMORY_METER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/status.h"

namespace convd {

// Is told how many bytes the creation of a model is about to hold, in total. An
// error refuses them, and ends the creation.
using AdmitMemory = std::function<absl::Status(int64_t total_bytes)>;

inline absl::Status AdmitAnyMemory(int64_t /*total_bytes*/) {
  return absl::OkStatus();
}

namespace importer {

// The sum of its reservations. Neither class is thread-safe.
struct MemoryMeter {
  AdmitMemory admit;
  int64_t total_bytes = 0;
};

// Keeps some bytes on a meter until it is destroyed.
class MemoryReservation {
 public:
  explicit MemoryReservation(std::shared_ptr<MemoryMeter> meter)
      : meter_(std::move(meter)) {}
  MemoryReservation(MemoryReservation&& other) noexcept
      : meter_(std::move(other.meter_)),
        bytes_(std::exchange(other.bytes_, 0)) {}
  MemoryReservation& operator=(MemoryReservation&& other) noexcept {
    std::swap(meter_, other.meter_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MemoryReservation() {
    if (meter_) Release(bytes_);
  }

  // Call it before allocating `bytes`, and do not allocate them after an error.
  absl::Status Add(int64_t bytes) {
    bytes_ += bytes;
    meter_->total_bytes += bytes;
    return meter_->admit(meter_->total_bytes);
  }

  void Release(int64_t bytes) {
    bytes_ -= bytes;
    meter_->total_bytes -= bytes;
  }

 private:
  std::shared_ptr<MemoryMeter> meter_;
  int64_t bytes_ = 0;
};

}  // namespace importer
}  // namespace convd

#endif  // CONVD_SERVER_ONNX_MEMORY_METER_H_
