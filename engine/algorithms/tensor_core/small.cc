#include "engine/algorithms/tensor_core/small.h"

#include <array>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/algorithms/tensor_core/gemm_kernel.h"
#include "engine/algorithms/tensor_core/patches.h"

namespace convd::tensor_core {
namespace {

// Rows and columns.
constexpr auto kShapes = std::to_array<std::pair<int, int>>(
    {{16, 16}, {16, 32}, {32, 16}, {32, 32}, {64, 16}});
// The fewest that can hold the weights are taken, since they have the fewest
// sums to add up.
constexpr std::array kWarpCounts = {8, 12, 16};
constexpr int kMostRegisters = 128;
constexpr int kOtherRegisters = 26;
// The same for every shape, so that they share kernels.
constexpr int64_t kLocalBytes = 192 << 10;
constexpr int64_t kZeroBytes = 128;
constexpr int64_t kAlignment = 128;

// In microseconds. They rank the tiles for ResNet-50 at batch 1 about as an
// H200 does.
constexpr double kStartUs = 0.25;
constexpr double kLoadedByteUs = 1e-5;
constexpr double kLocalByteUs = 4.4e-6;

}  // namespace

void AddSmallPlans(const Plan& base, const Problem& problem,
                   const Operands& operands, const DeviceInfo& device,
                   std::vector<Plan>& plans) {
  if (device.ptx_target != 90) return;
  const Problem& view = operands.view;
  const int64_t units = view.taps() * operands.in_chunks / kUnitChunks;
  const Swizzle swizzle = SwizzleFor(operands.in_chunks * view.stride[kWidth]);
  for (const auto& [rows, columns] : kShapes) {
    const Tile tile = {Instruction::kMma, rows,         columns,
                       rows / 16,         columns / 16, 0};
    const std::optional<Patches> patches = PatchesFor(operands, rows, false);
    if (!patches || rows >= view.positions() + 16 ||
        TileCount(operands, tile) > device.speed.compute_units) {
      continue;
    }
    const int64_t patch_bytes =
        RoundUp(patches->cells * operands.in_chunks, kStepChunks) * kChunkBytes;
    for (const int most_warps : kWarpCounts) {
      const int64_t each = CeilDiv(units, most_warps);
      const auto warps = static_cast<int>(CeilDiv(units, each));
      const int64_t sum_bytes = int64_t{warps} * rows * columns * 4;
      const int64_t registers = each * (columns / 2 + tile.warps_m) +
                                rows * columns / 32 + kOtherRegisters;
      if (32 * warps < tile.multipliers() || registers > kMostRegisters ||
          kZeroBytes + sum_bytes + patch_bytes > kLocalBytes) {
        continue;
      }
      Plan& plan = plans.emplace_back(base);
      plan.variant =
          absl::StrCat("small ", rows, "x", columns, ", ", warps, " warps");
      Dispatch kernel = GemmKernel(plan, problem, operands, tile, 1);
      kernel.group_size = 32 * warps;
      kernel.ptx_target = 90;
      kernel.registers = static_cast<int>(registers);
      kernel.Define("WARP_UNITS", each)
          .Define("SUMS_AT", kZeroBytes)
          .Define("PATCH_AT", kZeroBytes + sum_bytes)
          .Int("UNITS", units)
          .Int("SWIZZLE_SHIFT", swizzle.shift)
          .Int("SWIZZLE_MASK", swizzle.mask)
          .Int("WINDOW_CELLS", patches->window_cells)
          .Int("IN_CELLS", view.batch * Volume(view.input))
          .Local("buffers", (kLocalBytes + kAlignment) / 16, 4);
      const int64_t sum_length = units * kUnitChunks * kChunkBytes;
      kernel.estimated_us =
          device.speed.launch_us + kStartUs +
          kLoadedByteUs *
              static_cast<double>(columns * sum_length + patch_bytes) +
          kLocalByteUs * static_cast<double>(rows * sum_length + 2 * sum_bytes);
      plan.steps.emplace_back(std::move(kernel));
      break;
    }
  }
}

}  // namespace convd::tensor_core
