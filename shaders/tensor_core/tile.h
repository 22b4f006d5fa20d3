// The tile of a tensor-core GEMM. Rows are output positions, columns are a
// group's output channels, and a step is 128 bytes of the reduction. The input
// is NHWC, with a group's channels in IN_CHUNKS chunks of 16 bytes, and the
// reduction runs over those chunks, tap by tap.
//
// `weights` is [group][step][part][COLUMNS_PADDED][128 bytes], with high and low
// parts for exact float32; weight.h has the order of columns. Local memory
// holds a step of them as PARTS times WEIGHT_ROWS rows. A row is eight chunks,
// and chunk j of row r lies at j ^ (r % 8): the 128-byte swizzle of wgmma, which
// also frees ldmatrix of bank conflicts. `weights` is already swizzled.
//
// The warps that multiply form a WARPS_M x WARPS_N grid. Each has BLOCKS blocks
// of 16 rows, interleaved with those of the other warps, and WARP_N columns.
//
// Most layers run in gemm.kernel, or in persistent.kernel if PERSISTENT is 1. Each
// has its own form of the input's Rows, in stage.h and patch.h. For one step,
// StartProducts multiplies those by the weights at the address `columns`.
// stem.kernel and small.kernel are for special layers.

#define MULTIPLIERS (32 * WARPS_M * (TILE_N / WARP_N))  // Work items.
#define WEIGHT_BYTES (PARTS * WEIGHT_ROWS * 128)
#define BLOCKS (TILE_M / 16 / WARPS_M)
#define BLOCK_ROWS (16 * WARPS_M)
#define BLOCK_SUMS (WARP_N / 2)
#define SUMS (BLOCKS * BLOCK_SUMS)
#define OWN_ROW (WARP % WARPS_M * 16)
#define OWN_COLUMN (WARP / WARPS_M % (TILE_N / WARP_N) * WARP_N)

STRUCT(Tile) {
  int index;
  int split;
  int group;
  int position;  // Its first, as is `column`.
  int column;
};

// `number` counts splits, then columns, groups and rows.
FUNCTION Tile TileAt(CONTEXT, int number) {
  Tile tile;
  tile.index = Divide(number, BY_SPLITS);
  tile.split = number - tile.index * SPLITS;
  int above_n = Divide(tile.index, BY_TILES_N);
  int tile_m = Divide(above_n, BY_OUT_GROUPS);
  tile.column = (tile.index - above_n * TILES_N) * TILE_N;
  tile.group = above_n - tile_m * OUT_GROUPS;
  if (PERSISTENT && BACKWARDS) tile_m = Over(POSITIONS - 1, TILE_M) - tile_m;
  tile.position = tile_m * TILE_M;
  return tile;
}

// The tile's WEIGHT_ROWS rows of one step and part.
FUNCTION global const uchar* WeightsOf(CONTEXT, Tile tile, int step, int part) {
  int row = (tile.group * STEPS + step) * PARTS * COLUMNS_PADDED + tile.column;
  return (global const uchar*)weights + (uint)(row * 128) +
         part * COLUMNS_PADDED * 128;
}

FUNCTION uint Swizzled(int row, int chunk) {
  return row * 128 + (chunk ^ (row & 7)) * 16;
}

#if WEIGHT_ROWS == TILE_N
// Of each 16 * RUN columns, a lane has the RUN quads from this one on.
#define LANE_QUAD (LANE % 4 * RUN)

// From the sums of one row in two neighbouring sets of 8 columns.
FUNCTION Sum4 QuadAt(Sum* d) { return (Sum4)(d[0], d[1], d[4], d[5]); }
#endif
