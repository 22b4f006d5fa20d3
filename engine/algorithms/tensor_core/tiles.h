// The tiles that the tensor-core GEMM offers, and what they cost.
#ifndef CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_TILES_H_
#define CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_TILES_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/algorithms/tensor_core/operands.h"

namespace convd::tensor_core {

// The work items of the persistent loop that only copy.
inline constexpr int kProducers = 128;

enum class Instruction : uint8_t { kMma, kWgmma, kBundle };

// See shaders/tensor_core/tile.h.
struct Tile {
  Instruction instruction;
  int rows;
  int columns;
  int warps_m;
  int warps_n;
  int stages;   // 0 if persistent: that loop chooses them for each shape.
  int lag = 0;  // Steps whose products may still run when the next begins.
  bool persistent = false;
  int group_columns = 0;  // Of each group in a bundle.
  int groups_k = 1;       // Warp groups that share the sums: see gemm.kernel.

  // The work items that multiply, in each of `groups_k`.
  int multipliers() const { return 32 * warps_m * warps_n; }
  int group_size() const {
    return groups_k * multipliers() + (persistent ? kProducers : 0);
  }
  int sums() const { return rows * columns / multipliers(); }  // Of each.
  int ptx_target() const {
    const bool needs_hopper =
        persistent || groups_k > 1 || instruction == Instruction::kWgmma;
    return needs_hopper ? 90 : 80;
  }
  int weight_rows() const {
    return instruction == Instruction::kBundle ? group_columns : columns;
  }
  // Of one step.
  int64_t weight_bytes(int parts) const {
    return int64_t{parts} * weight_rows() * kStepChunks * kChunkBytes;
  }
  int64_t stage_bytes(int parts) const {
    return int64_t{rows} * kStepChunks * kChunkBytes + weight_bytes(parts);
  }
  std::string Name() const;
};

// Those of gemm.kernel.
std::vector<Tile> TilesFor(const Operands& operands);

// `tiles`, where those for bundles have got the operands' columns.
std::vector<Tile> WithColumns(std::span<const Tile> tiles,
                              const Operands& operands);

// About how many a work item of gemm.kernel needs. `folds` says whether it
// keeps a second set of sums.
int RegistersOf(const Tile& tile, const Operands& operands, bool folds);

// Operations for each microsecond at best, as multiples of the float32 rate.
double PeakRatio(const Operands& operands);

// Times that both main loops have: to store a tile, to add up its splits, and
// to move the whole problem through the device's memory.
double StoreUs(const Problem& problem, const Tile& tile);
double SplitUs(const Tile& tile, int64_t splits);
double MemoryUs(const Problem& problem, const Operands& operands,
                const DeviceInfo& device);

// For gemm.kernel. `folds` says whether the kernel keeps a second set of sums.
double EstimateUs(const Problem& problem, const Operands& operands,
                  const Tile& tile, const Dispatch& kernel, Split split,
                  bool folds, const DeviceInfo& device);

}  // namespace convd::tensor_core

#endif  // CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_TILES_H_
