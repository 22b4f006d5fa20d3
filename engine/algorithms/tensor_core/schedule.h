// How a launch of the persistent loop shares out its tiles, its local memory
// and its registers. See shaders/tensor_core/persistent.kernel.
#ifndef CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_SCHEDULE_H_
#define CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_SCHEDULE_H_

#include <cstdint>
#include <vector>

#include "engine/algorithms/tensor_core/patches.h"
#include "engine/algorithms/tensor_core/tiles.h"

namespace convd::tensor_core {

// In local memory, the stages follow the barriers and the tap table.
inline constexpr int64_t kStagesAt = 1024 + 8 * kMaxTapEntries;

struct Schedule {
  Tile tile;
  Patches patches;
  Split split;  // Its steps are patches.
  int64_t tiles = 1;
  int64_t groups = 1;
  int64_t stages = 0;
  int64_t patch_slots = 0;
  bool resident = false;  // Whether a work group copies its weights only once.

  // The most splits of tiles that a work group takes, and the steps of each.
  int64_t rounds() const { return CeilDiv(tiles * split.splits, groups); }
  int64_t steps() const { return split.steps_each() * patches.steps; }
};

// One for each useful split. None if the tile does not suit the problem.
std::vector<Schedule> SchedulesFor(const Operands& operands, const Tile& tile,
                                   const DeviceInfo& device);

// For each work item. All start alike; then producers keep a few, and consumers
// share the others.
struct Registers {
  int start;
  int producer;
  int consumer;
};

Registers RegistersOf(const Tile& tile);

// About how many a consumer needs. `folds` says whether it keeps the totals of
// shaders/tensor_core/fold.h, which are half as many as its sums.
int NeededRegisters(const Tile& tile, bool folds);

}  // namespace convd::tensor_core

#endif  // CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_SCHEDULE_H_
