// What a work group of pass.kernel holds: a block of one plane.
//
// A plane is one channel of one tile. Its 2 M real columns are folded into M
// complex ones, z[x] = (a[x] + i a[x + M]) exp(i pi x / 2 M). The transform of z
// is that of a at the odd half-frequencies, so products of such spectra are
// convolutions that wrap with a change of sign, and no step untangles them.
//
//   a plane  [depth][TILE_H][M], CELLS in all
//   a block  ROWS x COLUMNS of it, with rows LINE cells apart
//   buffers  [tile][PLANES][CELLS]
//   roots    local: [ROWS] for columns if DOWN; then if ACROSS, [COLUMNS] for
//            rows and [COLUMNS] conjugates of the fold's factor

#define BLOCKS (CELLS / (ROWS * COLUMNS))
#define ACROSS_ROOTS (DOWN * ROWS)
#define FOLD_ROOTS (ACROSS_ROOTS + COLUMNS)

STRUCT(Block) {
  int plane;  // Over all tiles.
  int tile;
  int channel;  // The plane within its tile.
  int index;    // Within the plane.
  int first;    // Its first cell there.
  int z;        // Of its first row, where it has whole rows.
  int y;
};

FUNCTION Block OwnBlock(CONTEXT) {
  Block block;
  block.plane = Over(GROUP_ID, BLOCKS);
  block.tile = Divide(block.plane, BY_PLANES);
  block.channel = block.plane - block.tile * PLANES;
  block.index = GROUP_ID - block.plane * BLOCKS;
  int band = Over(block.index, LINE / COLUMNS);
  block.first = band * (ROWS - 1) * LINE + block.index * COLUMNS;
  block.z = Over(band * ROWS, TILE_H);
  block.y = band * ROWS - block.z * TILE_H;
  return block;
}

// The cells that a work item moves between a buffer and its registers: a few
// of one column, `gap` rows apart.
//
// A source defines Load, and a sink Store. Both take the work item's record
// (see repair/ledger.h) and return it extended by the values moved: only those
// of the input and the output do so.
STRUCT(Comb) {
  int row;
  int column;
  int gap;
};

FUNCTION int CellOf(Block block, Comb comb, int r) {
  return block.first + (comb.row + r * comb.gap) * LINE + comb.column;
}

#if HAS_WEIGHTS && defined(FLOAT64_CELLS)
FUNCTION vec2 WeightAt(CONTEXT, int plane, int cell) {
  return AS_VEC2(weights[plane * CELLS + cell]);
}
#elif HAS_WEIGHTS
// The epilogue needs `weights` bound in quads, which hold two cells.
FUNCTION vec2 WeightAt(CONTEXT, int plane, int cell) {
  vec4 pair = AS_VEC4(weights[plane * (CELLS / 2) + (cell >> 1)]);
  return (cell & 1) == 0 ? pair.xy : pair.zw;
}
#endif
