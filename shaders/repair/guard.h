// For a step that only repairs: it writes at least the outputs that are flagged
// in `ledger` (see ledger.h), and nothing at all unless word ALARM_AT is set.
//
// A tile is flagged as a whole, or block by block for each group of FILTERS
// filters. Bit y % 32 of a block's word stands for its row y.

FUNCTION bool AnyWanted(CONTEXT) { return ledger[ALARM_AT] != 0u; }

// For a quad of the epilogue's run `run`. Its lanes may lie in several groups.
FUNCTION bool Wanted(CONTEXT, int position, int run, int quad) {
  int row = Divide(position, BY_OUT_W);
  int plane = Divide(row, BY_OUT_H);
  int batch = Divide(plane, BY_OUT_D);
  int z = plane - batch * OUT_D;
  int y = row - plane * OUT_H;
  int x = position - row * OUT_W;

  int tile_z = Divide(z, BY_YIELD_D);
  int tile_y = Divide(y, BY_YIELD_H);
  int tile_x = Divide(x, BY_YIELD_W);
  int tile = ((batch * TILES_D + tile_z) * TILES_H + tile_y) * TILES_W + tile_x;
  uint flags = ledger[TILE_FLAGS_AT + tile];

  y -= tile_y * YIELD_H;
  int block_z = Divide(z - tile_z * YIELD_D, BY_BLOCK_D);
  int block_y = Divide(y, BY_BLOCK_H);
  int block_x = Divide(x - tile_x * YIELD_W, BY_BLOCK_W);
  int block = (block_z * BLOCKS_H + block_y) * BLOCKS_W + block_x;
  uint bit = 1u << ((y - block_y * BLOCK_H) & 31);
  int first = run * OUT_CHANNELS;
  int last = Divide(first + min(quad * 4 + 3, OUT_CHANNELS - 1), BY_FILTERS);
  NO_UNROLL for (int group = Divide(first + quad * 4, BY_FILTERS);
                 group <= last; ++group) {
    int unit = tile * GROUPS + group;
    flags |= bit & ledger[BLOCK_FLAGS_AT +
                          unit * BLOCKS_D * BLOCKS_H * BLOCKS_W + block];
  }
  return flags != 0u;
}
