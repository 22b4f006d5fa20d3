// The memory that the server shares with one client on its host.
#ifndef CONVD_SERVER_MEMORY_CLIENT_REGIONS_H_
#define CONVD_SERVER_MEMORY_CLIENT_REGIONS_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "server/base/options.h"
#include "server/memory/admission.h"
#include "server/memory/region_pool.h"

namespace convd {

// A client's regions are made for it, and never serve another: the pools here
// are its own. Each counts against --max-shared-bytes until its last user has
// let go, which may be a run that outlasts the client.
//
// The client writes inputs to regions that it asks for. The server puts outputs
// in regions that it takes from `outputs()`, and keeps those out of the pool
// while the client holds them. Both kinds are held under the id of the request
// that made them, until the client releases that id.
//
// Thread-safe. `mutex_` guards the table of what is held, and no region is made
// or unmapped under it.
class ClientRegions {
 public:
  using Region = RegionPool::Region;

  // `owner` names the client to `admission`.
  ClientRegions(const Limits& limits, Admission& admission,
                const std::string& owner);

  absl::StatusOr<Region> MakeForInputs(int64_t bytes);
  RegionPool& outputs() { return outputs_; }

  void HoldInputs(uint64_t id, Region region);
  // Returns whether the client may keep these outputs where they are. If it
  // holds too many, it should copy them, or it would soon have no room left.
  bool HoldOutputs(uint64_t id, Region region);
  bool Holds(uint64_t id) const;
  // Null unless `id` holds a region for inputs.
  Region FindInputs(uint64_t id) const;
  // With `retire`, the region is never written again.
  void Release(uint64_t id, bool retire);

 private:
  int64_t ChargeFor(const SharedRegion& region) const;

  const int64_t limit_;
  const int64_t least_charge_;
  RegionPool inputs_;
  RegionPool outputs_;
  mutable Mutex mutex_;
  absl::flat_hash_map<uint64_t, Region> held_inputs_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<uint64_t, Region> held_outputs_ ABSL_GUARDED_BY(mutex_);
  // For each region, how many of `held_outputs_` it has: a batch shares one.
  absl::flat_hash_map<uint64_t, int> holders_ ABSL_GUARDED_BY(mutex_);
  int64_t held_output_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace convd

#endif  // CONVD_SERVER_MEMORY_CLIENT_REGIONS_H_
