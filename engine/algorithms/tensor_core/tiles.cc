#include "engine/algorithms/tensor_core/tiles.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_cat.h"

namespace convd::tensor_core {
namespace {

using enum Instruction;

constexpr int64_t kUnitLocalBytes = 227 << 10;

// A small tile whose sums are shared among warp groups.
constexpr Tile SharedSums(int stages, int groups_k) {
  return {kWgmma, 64, 32, 4, 1, stages, 0, false, 0, groups_k};
}

// Each wgmma tile wins some kind of shape in bench/sweep.cc. The mma tiles
// serve the other GPUs, so they keep below 48 KiB of local memory.
constexpr auto kNarrowTypeTiles = std::to_array<Tile>({
    {kWgmma, 128, 256, 8, 1, 4, 1},
    {kWgmma, 192, 128, 12, 1, 5, 1},
    {kWgmma, 128, 192, 8, 1, 5, 1},
    {kWgmma, 128, 128, 8, 1, 6, 1},
    {kWgmma, 128, 128, 8, 1, 3, 0},
    {kWgmma, 128, 64, 8, 1, 3, 0},
    {kWgmma, 128, 64, 4, 1, 2, 0},
    {kWgmma, 128, 32, 8, 1, 3, 0},
    {kWgmma, 64, 128, 4, 1, 4, 1},
    {kWgmma, 64, 128, 4, 1, 2, 0},
    {kWgmma, 64, 64, 4, 1, 6, 1},
    {kWgmma, 64, 32, 4, 1, 8, 1},
    SharedSums(4, 4),
    SharedSums(6, 3),
    {kMma, 96, 64, 2, 2, 2},
    {kMma, 128, 32, 4, 1, 2},
    {kMma, 64, 32, 4, 1, 3},
    {kMma, 32, 32, 2, 1, 5},
});

constexpr auto kFloat32Tiles = std::to_array<Tile>({
    {kWgmma, 128, 96, 8, 1, 4},
    {kWgmma, 128, 64, 4, 1, 3},
    {kWgmma, 128, 32, 8, 1, 3},
    {kWgmma, 64, 128, 4, 1, 2},
    {kWgmma, 64, 64, 4, 1, 4},
    {kWgmma, 64, 64, 4, 1, 3},
    {kWgmma, 64, 32, 4, 1, 4},
    {kWgmma, 64, 16, 4, 1, 4},
    SharedSums(4, 3),
    {kMma, 96, 32, 2, 1, 2},
    {kMma, 64, 32, 4, 1, 2},
    {kMma, 64, 48, 4, 1, 2},
});

constexpr auto kBundleTiles = std::to_array<Tile>(
    {{kBundle, 128, 0, 4, 1, 2}, {kBundle, 64, 0, 4, 1, 4}});

// A step of a small problem lasts as long as one compute unit takes to load its
// operands. These tiles spread it over more of them. FittedTo may lower their
// numbers of warp groups.
constexpr auto kSpreadTiles = std::to_array<Tile>({
    {kMma, 16, 32, 1, 1, 0, 0, false, 0, 9},
    {kMma, 32, 32, 2, 1, 0, 0, false, 0, 6},
    {kMma, 32, 64, 2, 2, 0, 0, false, 0, 4},
});

// Gives the tile as few warp groups as take `steps` in the same time, and
// stages for all of their steps if those fit.
Tile FittedTo(Tile tile, int64_t steps) {
  constexpr int64_t kStageBytes = 224 << 10;
  const int64_t each = CeilDiv(steps, tile.groups_k);
  tile.groups_k = static_cast<int>(CeilDiv(steps, each));
  tile.stages = static_cast<int>(
      std::min(each + 1, kStageBytes / tile.groups_k / tile.stage_bytes(1)));
  return tile;
}

// Fitted to the times of every tile and split on an H100, in microseconds. The
// first five are what a work group takes from its compute unit; the
// others, how long it lasts on an idle one.
constexpr double kLoadedByteUs = 9.8e-6;
constexpr double kWgmmaCellUs = 2.35e-5;  // For a step of one sum.
constexpr double kMmaCellUs = 7.8e-5;
constexpr double kStoredByteUs = 3.5e-5;
constexpr double kGroupUs = 0.3;

constexpr double kStartUs = 0.08;
constexpr double kStepUs = 0.117;
constexpr double kFetchUs = 0.234;  // Shared among the steps in flight.
constexpr double kAwaitedShare = 0.59;
constexpr double kGroupsKUs = 0.15;  // To add up their sums.
constexpr double kSplitUs = 1.22;
constexpr double kPartialSumUs = 0.0082;

// How many work groups a Hopper compute unit holds at once.
int64_t Resident(const Tile& tile, const Operands& operands,
                 const Dispatch& kernel, bool folds) {
  const int registers = std::min(RegistersOf(tile, operands, folds), 255);
  return std::max<int64_t>(
      std::min<int64_t>(kUnitLocalBytes / (kernel.local_bytes() + 1024),
                        kUnitRegisters / (registers * tile.group_size())),
      1);
}

}  // namespace

std::string Tile::Name() const {
  const std::string shape = absl::StrCat(
      rows, "x", columns, instruction == kBundle ? " bundled" : "");
  if (persistent) return "persistent " + shape;
  return absl::StrCat(
      instruction == kWgmma ? "wgmma " : "mma ", shape, ", ", warps_m * warps_n,
      " warps, ", stages, " stages",
      groups_k > 1 ? absl::StrCat(", ", groups_k, " warp groups") : "");
}

std::vector<Tile> TilesFor(const Operands& operands) {
  if (operands.scaled()) return {};
  if (operands.bundle > 1) return WithColumns(kBundleTiles, operands);
  if (operands.view.type == DataType::kFloat32) {
    return WithColumns(kFloat32Tiles, operands);
  }
  std::vector<Tile> tiles = WithColumns(kNarrowTypeTiles, operands);
  for (const Tile& tile : kSpreadTiles) {
    if (operands.steps > 1) tiles.push_back(FittedTo(tile, operands.steps));
  }
  return tiles;
}

std::vector<Tile> WithColumns(std::span<const Tile> tiles,
                              const Operands& operands) {
  std::vector<Tile> result(tiles.begin(), tiles.end());
  for (Tile& tile : result) {
    if (tile.instruction != kBundle) continue;
    tile.columns = static_cast<int>(operands.view.out_channels);
    tile.group_columns = tile.columns / operands.bundle;
  }
  return result;
}

int RegistersOf(const Tile& tile, const Operands& operands, bool folds) {
  const bool float32 = operands.view.type == DataType::kFloat32;
  return tile.sums() * (folds ? 2 : 1) + (float32 ? 64 : 40);
}

double PeakRatio(const Operands& operands) {
  return 30.0 / SizeOf(operands.view.type) / operands.products();
}

// Requantizing a byte takes at least as long as storing two.
double StoreUs(const Problem& problem, const Tile& tile) {
  return kStoredByteUs * tile.rows * tile.columns *
         std::max<int>(SizeOf(problem.type), 2);
}

double SplitUs(const Tile& tile, int64_t splits) {
  if (splits == 1) return 0;
  return kSplitUs + kPartialSumUs * tile.sums() * static_cast<double>(splits);
}

double MemoryUs(const Problem& problem, const Operands& operands,
                const DeviceInfo& device) {
  const auto weight_bytes = static_cast<double>(
      problem.weight_elements() * SizeOf(problem.type) * operands.parts);
  return (TensorBytes(problem) + weight_bytes) / device.speed.bytes_per_us;
}

double EstimateUs(const Problem& problem, const Operands& operands,
                  const Tile& tile, const Dispatch& kernel, Split split,
                  bool folds, const DeviceInfo& device) {
  const int64_t per_unit = CeilDiv(kernel.groups, device.speed.compute_units);
  const auto steps = static_cast<double>(split.steps_each());
  const double load_us =
      kLoadedByteUs * static_cast<double>(tile.stage_bytes(operands.parts));
  const double multiply_us =
      (tile.instruction == kWgmma ? kWgmmaCellUs : kMmaCellUs) * tile.rows *
      tile.weight_rows() * operands.products();
  const double store_us = StoreUs(problem, tile);
  const double busy_us =
      static_cast<double>(per_unit) *
      (steps * std::hypot(load_us, multiply_us) + store_us + kGroupUs);

  const double step_us = kStepUs + kFetchUs / (tile.stages - 1 - tile.lag) +
                         (tile.lag == 0 ? kAwaitedShare * multiply_us : 0);
  const int64_t waves =
      CeilDiv(per_unit, Resident(tile, operands, kernel, folds));
  const double latency_us =
      static_cast<double>(waves) *
      (kStartUs + std::ceil(steps / tile.groups_k) * step_us +
       (tile.groups_k > 1 ? kGroupsKUs : 0));

  const double memory_us = MemoryUs(problem, operands, device);
  return device.speed.launch_us + SplitUs(tile, split.splits) +
         std::cbrt(std::pow(busy_us, 3) + std::pow(latency_us, 3) +
                   std::pow(memory_us, 3));
}

}  // namespace convd::tensor_core
