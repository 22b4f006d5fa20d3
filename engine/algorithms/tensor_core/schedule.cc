#include "engine/algorithms/tensor_core/schedule.h"

#include <algorithm>
#include <optional>

#include "engine/algorithms/tensor_core/gemm_kernel.h"
#include "engine/plan/verify.h"

namespace convd::tensor_core {
namespace {

constexpr int64_t kAlignment = 1024;  // Of the kernel's local memory.
// The kernel has room for the barriers of these many.
constexpr int64_t kMaxStages = 32;
constexpr int64_t kMaxPatchSlots = 16;
// One stage is multiplied while the next is full and a third is being filled.
constexpr int64_t kMinStages = 3;
// Besides those for sums and rows.
constexpr int kOtherRegisters = 24;

// Sizes the two rings. Returns whether they fit into `bytes`.
bool FitRings(Schedule& s, const Operands& operands, int64_t bytes) {
  const int64_t stage_bytes = s.tile.weight_bytes(operands.parts);
  const int64_t most_slots =
      std::min(s.rounds() * s.split.steps_each(), kMaxPatchSlots);
  const auto stages_beside = [&](int64_t slots) {
    return std::min((bytes - slots * s.patches.bytes) / stage_bytes,
                    kMaxStages);
  };
  s.patch_slots = std::min<int64_t>(most_slots, 2);
  // Tiles that lie this far apart have the same weights.
  const int64_t period = CeilDiv(operands.view.out_channels, s.tile.columns) *
                         operands.view.groups;
  s.resident = s.split.splits == 1 && s.groups % period == 0 &&
               stages_beside(s.patch_slots) >= s.steps();
  if (s.resident) {
    s.stages = s.steps();
    s.patch_slots = std::min((bytes - s.stages * stage_bytes) / s.patches.bytes,
                             most_slots);
    return true;
  }
  // Both rings should reach equally many steps ahead.
  while (s.patch_slots < most_slots &&
         stages_beside(s.patch_slots + 1) >=
             std::max(s.patch_slots * s.patches.steps + 1, kMinStages)) {
    ++s.patch_slots;
  }
  s.stages = stages_beside(s.patch_slots);
  return s.stages >= kMinStages;
}

std::vector<Schedule> SchedulesWith(const Operands& operands, const Tile& tile,
                                    bool banded, const DeviceInfo& device) {
  const std::optional<Patches> patches =
      PatchesFor(operands, tile.rows, banded);
  if (!patches) return {};
  const int64_t most_patches = MostSplitSteps(operands) / patches->steps;
  if (most_patches == 0) return {};
  const int64_t fewest = CeilDiv(patches->count(), most_patches);
  const int64_t tiles = TileCount(operands, tile);
  const int64_t units = device.speed.compute_units;
  std::vector<Schedule> schedules;
  for (const Split split : SplitsFor(patches->count(), fewest, tiles, device)) {
    if (split.splits > fewest && tiles * split.splits > units) continue;
    Schedule s{.tile = tile,
               .patches = *patches,
               .split = split,
               .tiles = tiles,
               .groups = std::min(tiles * split.splits, units)};
    if (FoldSteps(operands, s.steps()) > 1 &&
        NeededRegisters(tile, true) > RegistersOf(tile).consumer) {
      continue;
    }
    if (FitRings(s, operands,
                 UsableLocalBytes(device) - kAlignment - kStagesAt)) {
      schedules.push_back(s);
    }
  }
  return schedules;
}

}  // namespace

std::vector<Schedule> SchedulesFor(const Operands& operands, const Tile& tile,
                                   const DeviceInfo& device) {
  std::vector<Schedule> whole = SchedulesWith(operands, tile, false, device);
  // Bands copy more, so they are for patches that would not fit otherwise.
  return whole.empty() ? SchedulesWith(operands, tile, true, device) : whole;
}

int NeededRegisters(const Tile& tile, bool folds) {
  const int row_registers = tile.rows / tile.warps_m;
  return tile.sums() * (folds ? 3 : 2) / 2 + row_registers + kOtherRegisters;
}

Registers RegistersOf(const Tile& tile) {
  const int start = kUnitRegisters / tile.group_size() / 8 * 8;
  const int producer = tile.multipliers() == 256 ? 40 : 32;
  const int rest = start * tile.group_size() - producer * kProducers;
  return {start, producer, rest / tile.multipliers() / 8 * 8};
}

}  // namespace convd::tensor_core
