#include "engine/algorithms/parts/guard.h"

#include <algorithm>

#include "engine/algorithms/parts/axes.h"

namespace convd {

Dims BoxesIn(const Dims& whole, const Dims& part) {
  Dims boxes;
  std::ranges::transform(whole, part, boxes.begin(), CeilDiv);
  return boxes;
}

void AddTiles(Dispatch& dispatch, const Problem& problem, const Dims& tile) {
  AddDivisors(dispatch, {"TILES_D", "TILES_H", "TILES_W"},
              BoxesIn(problem.output, tile));
  AddDivisors(dispatch, {"YIELD_D", "YIELD_H", "YIELD_W"}, tile);
}

void AddFlags(Dispatch& dispatch, const Problem& problem, const Guard& guard) {
  AddTiles(dispatch, problem, guard.tile);
  AddDivisors(dispatch, {"BLOCK_D", "BLOCK_H", "BLOCK_W"}, guard.block);
  AddDivisors(dispatch, {"BLOCKS_D", "BLOCKS_H", "BLOCKS_W"}, guard.blocks());
  dispatch.Divisor("GROUPS", problem.groups)
      .Divisor("FILTERS", problem.out_channels)
      .Int("TILE_FLAGS_AT", guard.tile_flags_at)
      .Int("BLOCK_FLAGS_AT", guard.block_flags_at);
}

}  // namespace convd
