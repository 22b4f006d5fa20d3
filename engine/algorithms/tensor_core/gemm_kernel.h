// What the layers' kernels on tensor cores share: how long sums are folded and
// split, and the host side of shaders/tensor_core/tile.h and finish.h.
#ifndef CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_GEMM_KERNEL_H_
#define CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_GEMM_KERNEL_H_

#include <cstdint>
#include <vector>

#include "engine/algorithms/tensor_core/operands.h"
#include "engine/algorithms/tensor_core/tiles.h"

namespace convd::tensor_core {

inline constexpr int64_t kMaxSplits = 128;

// The most steps that tensor cores may add up by themselves, in a sum of
// `steps`. 0 if they may add all.
int FoldSteps(const Operands& operands, int64_t steps);

// The most steps of one split that keep its sums accurate.
int64_t MostSplitSteps(const Operands& operands);

inline int64_t FewestSplits(const Operands& operands) {
  return CeilDiv(operands.steps, MostSplitSteps(operands));
}

// The fewest, then those that give each compute unit half a group to two.
std::vector<Split> SplitsFor(int64_t steps, int64_t fewest, int64_t tiles,
                             const DeviceInfo& device);

int64_t TileCount(const Operands& operands, const Tile& tile);

// A dispatch with a work group for each tile and split. The caller adds its
// main loop's own parameters and local memory.
Dispatch GemmKernel(Plan& plan, const Problem& problem,
                    const Operands& operands, const Tile& tile, int64_t splits);

}  // namespace convd::tensor_core

#endif  // CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_GEMM_KERNEL_H_
