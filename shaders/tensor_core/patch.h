// How persistent.kernel keeps its input: once for many taps, where gemm.kernel
// copies it again for each. cells.h says what a patch is.
//
//   SLICED  If 1, a patch has one *slice* of 8 chunks from each cell, and a step
//           is a tap. If 0, it has whole cells, a step may span several taps, and
//           the layer has one group.
//   BANDS   A patch serves one *band* of the filter. Each of its FILTER_D planes
//           has PLANE_BANDS: 1, or one for each row, which makes patches smaller.
//           Patches are ordered by slice, then band.
//
// With POINTWISE, each position reads only the cell of its own number. Such tiles
// are short, so a kernel for one shape works out no windows for them.

#define PATCH_CHUNKS (SLICED ? 8 : IN_CHUNKS)  // Of a cell.

// Starts to copy this work item's share of a patch, as `item` of `items`,
// which is a multiple of 8.
FUNCTION void CopyPatch(CONTEXT, Tile tile, int patch, uint to, int item,
                        int items) {
  int slice = Divide(patch, BY_BANDS);
  int band = patch - slice * BANDS;
  int z = GENERAL ? Divide(band, BY_PLANE_BANDS) : 0;
  int below = (z * DILATION_D * IN_H + (band - z * PLANE_BANDS) * DILATION_H) * IN_W;
  int first = FirstCell(PASS, tile.position) + below;
  int last = FirstCell(PASS, min(tile.position + TILE_M, POSITIONS) - 1) + below;
  int begin = max(-first, 0) * PATCH_CHUNKS;
  int end = (min(last + WINDOW_CELLS, IN_CELLS) - first) * PATCH_CHUNKS;

  // Unsigned, since the first cell may lie before the tensor.
  uint cell_bytes = IN_CELL_STRIDE * ELEMENT_BYTES;
  uint gap = cell_bytes - PATCH_CHUNKS * 16;  // From one cell's chunks to the next's.
  uint origin = first * cell_bytes + IN_AT * ELEMENT_BYTES +
                (tile.group * IN_CHUNKS + slice * 8) * 16;
  NO_UNROLL for (int chunk = begin + item; chunk < end; chunk += 4 * items) {
    UNROLL for (int i = 0; i < 4 * items; i += items) {
      int cell = SLICED ? Over(chunk, 8) + i / 8 : Divide(chunk + i, BY_IN_CHUNKS);
      uint from = origin + (chunk + i) * 16 + cell * gap;
      CopyAsyncIf(chunk + i < end, to + SwizzledInPatch(PASS, (chunk + i) * 16),
                  (global const uchar*)src + from);
    }
  }
}

// A set of the filter's rows, columns and planes has a bit for each, in that
// order. This bit stands for the chunks that fill up a band's last step.
#define PAST_THE_FILTER 0x80000000u

// The tap table has an entry for each tap if SLICED, and else for each chunk of
// the reduction. .x is its offset from the window's first cell in a patch, and
// .y is the set of its row, column and plane.
#define TAP_ENTRIES (SLICED ? BANDS * PATCH_STEPS : 8 * STEPS)

FUNCTION uvec2 TapEntry(CONTEXT, int entry) {
  int z = 0;
  if (GENERAL) {
    int plane_entries = (SLICED ? PLANE_BANDS : 8) * PATCH_STEPS;
    z = entry / plane_entries;
    entry -= z * plane_entries;
  }
  int tap = SLICED ? entry : Divide(entry, BY_IN_CHUNKS);
  int chunk = SLICED ? 0 : entry - tap * IN_CHUNKS;
  int y = Divide(tap, BY_FILTER_W);
  int x = tap - y * FILTER_W;
  if (y >= FILTER_H) return UVEC2(0, PAST_THE_FILTER);
  int cell = (PLANE_BANDS > 1 ? 0 : y * DILATION_H * IN_W) + x * DILATION_W;
  uint set = 1u << y | 1u << (FILTER_H + x);
  if (GENERAL) set |= 1u << (FILTER_H + FILTER_W + z);
  return UVEC2((cell * PATCH_CHUNKS + chunk) * 16, set);
}

// On one axis: the set of those taps of a window at `start` that lie before `end`.
FUNCTION uint TapsBefore(int end, int start, int taps, int multiplier, int shift) {
  int count = end > start ? Divide(end - start - 1, multiplier, shift) + 1 : 0;
  return (1u << min(count, taps)) - 1;
}

// The windows of the rows that this lane names to ldmatrix, one for each block.
STRUCT(LaneWindows) {
  uint offset[BLOCKS];   // Of the first cell, in a patch.
  uint outside[BLOCKS];  // The set that lies on padding.
};

FUNCTION LaneWindows LaneWindowsOf(CONTEXT, Tile tile) {
  LaneWindows own;
  UNROLL for (int b = 0; b < BLOCKS; ++b) {
    int position =
        min(tile.position + b * BLOCK_ROWS + OWN_ROW + LANE % 16, POSITIONS - 1);
    int cell = FirstCell(PASS, position) - FirstCell(PASS, tile.position);
    own.offset[b] = (cell * PATCH_CHUNKS + (SLICED ? LANE / 16 : 0)) * 16;
    own.outside[b] = PAST_THE_FILTER;
    if (SPECIAL && POINTWISE) continue;
    Window window = WindowOf(PASS, position);
    uint rows = TapsBefore(IN_H, window.y, FILTER_H, BY_TAP_SPACING_H) ^
                TapsBefore(0, window.y, FILTER_H, BY_TAP_SPACING_H);
    uint columns = TapsBefore(IN_W, window.x, FILTER_W, BY_TAP_SPACING_W) ^
                   TapsBefore(0, window.x, FILTER_W, BY_TAP_SPACING_W);
    uint planes = !GENERAL ? 0
                           : TapsBefore(IN_D, window.z, FILTER_D, BY_TAP_SPACING_D) ^
                                 TapsBefore(0, window.z, FILTER_D, BY_TAP_SPACING_D);
    own.outside[b] = ~(rows | (columns | planes << FILTER_W) << FILTER_H);
  }
  return own;
}

// Where a step's rows of the input are, for this lane. In a slice, the offset for
// the first multiplication gives those for the other three.
#define ROW_OFFSETS (SLICED ? 1 : 4)
STRUCT(Rows) {
  uint patch;  // Its address. The 128 bytes before it hold the padding.
  uint offset[BLOCKS][ROW_OFFSETS];
};

// `step` counts from the start of the slice. The caller sets the patch.
FUNCTION Rows RowsOf(CONTEXT, LaneWindows own, local const uvec2* table, int step) {
  Rows rows;
  UNROLL for (int k = 0; k < ROW_OFFSETS; ++k) {
    uvec2 tap = table[SLICED ? step : step * 8 + 2 * k + LANE / 16];
    UNROLL for (int b = 0; b < BLOCKS; ++b) {
      uint offset = SwizzledInPatch(PASS, own.offset[b] + tap.x);
      // Padding is read from the banks that the cell would have had.
      rows.offset[b][k] = (own.outside[b] & tap.y) != 0 ? offset | -128 : offset;
    }
  }
  return rows;
}

// A block's 16 rows, for multiplication k of a step's four.
FUNCTION uvec4 LoadRows(Rows rows, int block, int k) {
  return LoadMatrices(rows.patch + (SLICED ? rows.offset[block][0] ^ k * 32
                                           : rows.offset[block][k % ROW_OFFSETS]));
}
