// The flags that say which outputs a repair must recompute: the host side of
// shaders/repair/guard.h and tile.h.
#ifndef CONVD_ENGINE_ALGORITHMS_PARTS_GUARD_H_
#define CONVD_ENGINE_ALGORITHMS_PARTS_GUARD_H_

#include <cstdint>

#include "common/problem.h"
#include "engine/plan/dispatch.h"

namespace convd {

// What a work item may spend on looking at flags.
inline constexpr int64_t kGuardLoops = 60;

// How many boxes of size `part` cover `whole`, along each axis.
Dims BoxesIn(const Dims& whole, const Dims& part);

// A sample's output is cut into tiles, and each tile into blocks. Offsets count
// words of the ledger: see shaders/repair/ledger.h.
struct Guard {
  BufferId ledger = 0;
  Dims tile = kOnes;
  Dims block = kOnes;
  int64_t alarm_at = 0;
  int64_t tile_flags_at = 0;
  int64_t block_flags_at = 0;

  Dims blocks() const { return BoxesIn(tile, block); }  // In one tile.
};

// Gives a kernel the grid of tiles that shaders/repair/tile.h reads.
void AddTiles(Dispatch& dispatch, const Problem& problem, const Dims& tile);

// Gives a kernel the tiles, the blocks and the places of their flags.
void AddFlags(Dispatch& dispatch, const Problem& problem, const Guard& guard);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_PARTS_GUARD_H_
