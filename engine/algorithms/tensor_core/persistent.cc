#include "engine/algorithms/tensor_core/persistent.h"

#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/algorithms/tensor_core/gemm_kernel.h"
#include "engine/algorithms/tensor_core/schedule.h"
#include "engine/plan/verify.h"

namespace convd::tensor_core {
namespace {

constexpr Tile Wgmma(int rows, int columns, int warps_m, int warps_n = 1) {
  return {Instruction::kWgmma, rows, columns, warps_m, warps_n, 0, 0, true};
}

constexpr Tile Bundle(int rows, int warps) {
  return {Instruction::kBundle, rows, 0, warps, 1, 0, 0, true};
}

// Each wins some kind of shape in bench/sweep.cc. There are many, since a layer
// runs best in a tile that fills its last round of compute units.
constexpr auto kOnePartTiles = std::to_array<Tile>({
    Wgmma(128, 256, 8),
    Wgmma(64, 256, 4, 2),
    Wgmma(192, 192, 12),
    Wgmma(128, 160, 8),
    Wgmma(192, 128, 12),
    Wgmma(128, 128, 8),
    Wgmma(64, 128, 4, 2),
    Wgmma(192, 96, 12),
    Wgmma(384, 64, 12),
    Wgmma(256, 64, 8),
    Wgmma(192, 64, 12),
    Wgmma(128, 64, 8),
    Wgmma(256, 32, 16),
    Wgmma(128, 32, 8),
});
constexpr auto kTwoPartTiles = std::to_array<Tile>({
    Wgmma(128, 128, 8),
    Wgmma(128, 96, 8),
    Wgmma(192, 64, 12),
    Wgmma(128, 64, 8),
    Wgmma(192, 32, 12),
});
// Each warp has one block of rows.
constexpr auto kScaledTiles = std::to_array<Tile>({
    Wgmma(128, 160, 8),
    Wgmma(128, 128, 8),
    Wgmma(64, 256, 4, 2),
    Wgmma(192, 96, 12),
    Wgmma(128, 96, 8),
    Wgmma(192, 64, 12),
    Wgmma(128, 64, 8),
    Wgmma(256, 32, 16),
    Wgmma(128, 32, 8),
});
constexpr auto kBundleTiles =
    std::to_array<Tile>({Bundle(384, 12), Bundle(256, 8), Bundle(128, 8)});

std::vector<Tile> PersistentTiles(const Operands& operands) {
  if (operands.scaled()) return WithColumns(kScaledTiles, operands);
  if (operands.bundle > 1) return WithColumns(kBundleTiles, operands);
  if (operands.parts == 2) return WithColumns(kTwoPartTiles, operands);
  return WithColumns(kOnePartTiles, operands);
}

// Whether its warps have whole runs of 64 columns, and registers to finish
// them.
bool TakesWideRuns(const Tile& tile) {
  constexpr int kOtherRegisters = 72;
  return tile.columns / tile.warps_n % 64 == 0 &&
         tile.sums() + kOtherRegisters <= RegistersOf(tile).consumer;
}

// About how much longer a scaled tile takes if it must recompute all of its
// rows.
constexpr double kRecomputingSlowdown = 30;

// In a megakernel, the rings' state is not in uniform registers.
constexpr int kJoinedRegisters = 12;

// Fitted to the times of every tile and split on an H200, in microseconds.
constexpr double kStartUs = 0.42;
constexpr double kTileUs = 0.42;
constexpr double kPatchByteUs = 1.64e-5;
// These three are for a step. Exact float32 pays the last two for each part.
constexpr double kCellUs = 1.6e-5;  // One sum's products.
constexpr double kRowUs = 1.05e-3;  // Moving a row to registers.
constexpr double kPauseUs = 0.113;  // From a warp's products to its next ones.
// Scaling and splitting a row of a step, which the products do not hide.
constexpr double kScalingRowUs = 1e-3;
// Of the time to store a tile, if the runs are twice as long.
constexpr double kWideStoreShare = 0.95;
// The share of a problem's bytes that miss the L2 cache.
constexpr double kMissedShare = 0.48;

double EstimateUs(const Problem& problem, const Operands& operands,
                  const Schedule& s, const DeviceInfo& device) {
  const auto cubed = [](double x) { return x * x * x; };
  const Tile& tile = s.tile;
  const double patch_us = kPatchByteUs * static_cast<double>(s.patches.bytes);
  const double multiply_us =
      kCellUs * tile.rows * tile.weight_rows() * operands.products() +
      (operands.scaled() ? kScalingRowUs * tile.rows * tile.warps_n : 0);
  const int parts = operands.scaled() ? 2 : operands.parts;
  // Four warps wait for their own share of the products, and then pause.
  const double warp_us =
      multiply_us * 128 / tile.multipliers() + kPauseUs * parts;
  const double step_us =
      std::cbrt(cubed(multiply_us) + cubed(warp_us) +
                cubed(kRowUs * tile.rows * tile.warps_n * parts) +
                cubed(patch_us / static_cast<double>(s.patches.steps)));
  const auto rounds = static_cast<double>(s.rounds());
  const double store_us = StoreUs(problem, tile) *
                          (operands.form == Form::kWide ? kWideStoreShare : 1);
  const double busy_us =
      rounds * (static_cast<double>(s.steps()) * step_us + store_us + kTileUs);
  const double memory_us = kMissedShare * MemoryUs(problem, operands, device);
  return device.speed.launch_us + kStartUs + patch_us +
         std::cbrt(cubed(busy_us) + cubed(memory_us)) +
         rounds * SplitUs(tile, s.split.splits);
}

Dispatch PersistentKernel(Plan& plan, const Problem& problem,
                          const Operands& operands, const Schedule& s,
                          const DeviceInfo& device) {
  Dispatch kernel = GemmKernel(plan, problem, operands, s.tile, s.split.splits);
  kernel.groups = s.groups;
  const Registers registers = RegistersOf(s.tile);
  const int fold_steps = FoldSteps(operands, s.steps());
  // Exact float32 folds at every step, and uses all the registers that it has.
  // A residual takes as many as the totals of other folds.
  kernel.registers =
      fold_steps == 1
          ? registers.consumer
          : NeededRegisters(s.tile, fold_steps > 0 || problem.residual) +
                kJoinedRegisters;
  const Patches& patches = s.patches;
  kernel.Define("FOLD_STEPS", fold_steps)
      .Define("SLICED", patches.sliced ? 1 : 0)
      .Define("STAGES_AT", kStagesAt)
      .Define("START_REGISTERS", registers.start)
      .Define("PRODUCER_REGISTERS", registers.producer)
      .Define("CONSUMER_REGISTERS", registers.consumer)
      .Int("FILTER_D", operands.view.filter[kDepth])
      .Divisor("TAP_SPACING_D", operands.view.dilation[kDepth])
      .Divisor("TAP_SPACING_H", operands.view.dilation[kHeight])
      .Divisor("TAP_SPACING_W", operands.view.dilation[kWidth])
      .Int("TILES", s.tiles)
      .Int("GRID", s.groups)
      .Int("SLICES", patches.slices)
      .Divisor("BANDS", patches.bands)
      .Divisor("PLANE_BANDS", patches.bands / operands.view.filter[kDepth])
      .Int("SPLIT_PATCHES", s.split.steps_each())
      .Int("PATCH_STEPS", patches.steps)
      .Int("SLOT_BYTES", patches.bytes)
      .Int("PATCH_SLOTS", s.patch_slots)
      .Int("WINDOW_CELLS", patches.window_cells)
      .Int("IN_CELLS", operands.view.batch * Volume(operands.view.input))
      .Int("SWIZZLE_SHIFT", patches.swizzle.shift)
      .Int("SWIZZLE_MASK", patches.swizzle.mask)
      .Int("STAGES", s.stages)
      .Int("RESIDENT", s.resident ? 1 : 0)
      .Local("buffers", UsableLocalBytes(device) / 16, 4);
  kernel.estimated_us = EstimateUs(problem, operands, s, device);
  return kernel;
}

}  // namespace

void AddPersistentPlans(const Plan& base, const Problem& problem,
                        const Operands& operands, const DeviceInfo& device,
                        std::vector<Plan>& plans) {
  if (device.ptx_target != 90) return;
  for (const Tile& tile : PersistentTiles(operands)) {
    if (tile.weight_rows() >= 2 * operands.columns_padded) continue;
    if (operands.form == Form::kWide && !TakesWideRuns(tile)) continue;
    for (const Schedule& schedule : SchedulesFor(operands, tile, device)) {
      Plan plan = base;
      plan.variant =
          absl::StrCat(tile.Name(), operands.scaled() ? " scaled" : "",
                       operands.form == Form::kWide ? " wide" : "", ", split ",
                       schedule.split.splits);
      Dispatch kernel =
          PersistentKernel(plan, problem, operands, schedule, device);
      // A grid of one group for each compute unit cannot be cut into slices.
      const double slowdown = operands.scaled() ? kRecomputingSlowdown : 1;
      if (kernel.estimated_us * slowdown > kSliceUs) continue;
      plan.steps.emplace_back(std::move(kernel));
      plans.push_back(std::move(plan));
    }
  }
}

}  // namespace convd::tensor_core
