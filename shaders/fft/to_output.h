// A sink: unfolds, keeps every KEEP-th cell that did not wrap, and finishes it.
// Each output channel is a run of its own to the epilogue.
//
// The norms are of all cells, and of those kept, before the activation.

#define COUNTS_OUTPUT 1

// The output that a cell holds along one axis, or -1.
FUNCTION int OutputOf(int cell, int keep, int multiplier, int shift,
                      int count) {
  int index = Divide(cell, multiplier, shift);
  return index * keep == cell && index < count ? index : -1;
}

FUNCTION vec4 Store(CONTEXT, Block block, Comb comb, int count,
                    ARRAY_REF(vec2, v, MAX_RADIX), vec4 record) {
  Tile tile = TileAt(PASS, block.tile);
  int z = OutputOf(block.z, KEEP_D, BY_KEEP_D, tile.depth);
  int width = z < 0 ? 0 : tile.width;
  int left = OutputOf(comb.column, KEEP_W, BY_KEEP_W, width);
  int right = OutputOf(comb.column + COLUMNS, KEEP_W, BY_KEEP_W, width);
  int slab = tile.batch * OUT_D + tile.z + max(z, 0);
  int first = OutputIndex(PASS, (slab * OUT_H + tile.y) * OUT_W + tile.x) +
              block.channel * OUT_CHANNEL_STRIDE;

  float bias = AS_FLOAT(weights[BIAS_AT + block.channel].x);
  vec2 fold = roots[FOLD_ROOTS + comb.column];
  float peak = 0.0f;
  FOR_EACH(r, count) {
    v[r] = Times(v[r], fold);
    peak = max(peak, max(ABS(v[r].x), ABS(v[r].y)));
    v[r] += bias;
  }
  Tally tally = StartTally(record.xy, peak + ABS(bias));
  FOR_EACH(r, count) {
    int row = block.y + comb.row + r * comb.gap;
    int y = OutputOf(row, KEEP_H, BY_KEEP_H, tile.height);
    bool keep_left = y >= 0 && left >= 0;
    bool keep_right = y >= 0 && right >= 0;
    tally = Count(Count(tally, v[r].x, keep_left), v[r].y, keep_right);
    int at = first + y * OUT_W * OUT_CELL_STRIDE;
    if (keep_left) FinishOne(PASS, at + left * OUT_CELL_STRIDE, v[r].x);
    if (keep_right) FinishOne(PASS, at + right * OUT_CELL_STRIDE, v[r].y);
  }
  record.xy = EndTally(tally);
  record.z = max(record.z, peak);
  return record;
}
