// Counts the memory that creating one model holds, before it is allocated.
#ifndef CONVD_GRAPH_MEMORY_METER_H_
#define CONVD_GRAPH_MEMORY_METER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/cord.h"

namespace convd {

// Is told how many bytes the creation of a model is about to hold, in total. An
// error refuses them, and ends the creation.
using AdmitMemory = std::function<absl::Status(int64_t total_bytes)>;

inline absl::Status AdmitAnyMemory(int64_t /*total_bytes*/) {
  return absl::OkStatus();
}

// The sum of its reservations. Neither class is thread-safe.
struct MemoryMeter {
  AdmitMemory admit = AdmitAnyMemory;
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

  // Moves some of its bytes to a new reservation.
  MemoryReservation Split(int64_t bytes) {
    MemoryReservation part(meter_);
    part.bytes_ = bytes;
    bytes_ -= bytes;
    return part;
  }
  void Release(int64_t bytes) {
    bytes_ -= bytes;
    meter_->total_bytes -= bytes;
  }

 private:
  std::shared_ptr<MemoryMeter> meter_;
  int64_t bytes_ = 0;
};

// The same bytes, which keep `memory` on its meter until the last copy of them
// is gone.
inline absl::Cord Metered(absl::Cord data, MemoryReservation memory) {
  const auto owner = std::make_shared<std::pair<absl::Cord, MemoryReservation>>(
      std::move(data), std::move(memory));
  absl::Cord metered;
  for (const std::string_view chunk : owner->first.Chunks()) {
    metered.Append(absl::MakeCordFromExternal(chunk, [owner] {}));
  }
  return metered;
}

}  // namespace convd

#endif  // CONVD_GRAPH_MEMORY_METER_H_
