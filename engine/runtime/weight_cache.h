// Prepared weights on the device, within a byte budget. Only the device thread
// may use it, but any thread may read the counters.
#ifndef CONVD_ENGINE_RUNTIME_WEIGHT_CACHE_H_
#define CONVD_ENGINE_RUNTIME_WEIGHT_CACHE_H_

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "common/lru_map.h"
#include "engine/runtime/device_memory.h"

namespace convd {

// An entry is in flight, and safe from eviction, while a handle to it is held.
struct Prepared {
  std::string key;
  int64_t bytes = 0;
  BufferHandle buffer;
  std::optional<absl::Status> outcome;  // Unset while it is being prepared.
};

class WeightCache {
 public:
  explicit WeightCache(int64_t budget) : budget_(budget) {}

  std::shared_ptr<Prepared> Find(const std::string& key);
  // Makes room, and adds an entry without a buffer for the caller to prepare.
  std::shared_ptr<Prepared> Add(const std::string& key, int64_t bytes);
  // A failed entry leaves the cache; those who wait for it see the status.
  void Finish(Prepared& entry, absl::Status outcome);

  // Evicts the least recently used, as far as what is in flight allows.
  void Trim() { ShrinkTo(budget_); }
  void ShrinkTo(int64_t bytes);

  int64_t bytes() const { return bytes_; }
  int64_t hits() const { return hits_; }
  int64_t preparations() const { return preparations_; }
  int64_t evictions() const { return evictions_; }

 private:
  const int64_t budget_;
  LruMap<std::shared_ptr<Prepared>> entries_;
  std::atomic<int64_t> bytes_ = 0;
  std::atomic<int64_t> hits_ = 0;
  std::atomic<int64_t> preparations_ = 0;
  std::atomic<int64_t> evictions_ = 0;
};

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_WEIGHT_CACHE_H_
