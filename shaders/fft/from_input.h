// A source: the input, padded and folded. FAN_OUT neighbouring planes read the
// same term. Cells past the last window of the tile load as zero.
//
// The norms are of all cells, and of the inner ones, which meet every tap.
//
//   DROPS_NAN  1 to load NaN as zero, and record that: see sweep.kernel.

#define COUNTS_INPUT 1

FUNCTION float LoadWithin(CONTEXT, Window window, Tap tap, int rows,
                          int columns) {
  Cell cell = CellAt(PASS, window, tap);
  return LoadInput(PASS, BOTH(cell.inside, BOTH(tap.y < rows, tap.x < columns)),
                   cell.index);
}

FUNCTION vec4 Load(CONTEXT, Block block, Comb comb, int count,
                   ARRAY_REF(vec2, v, MAX_RADIX), vec4 record) {
  Tile tile = TileAt(PASS, block.tile);
  Term term = TermAt(PASS, Divide(block.channel, BY_FAN_OUT));
  Window window = WindowAt(PASS, tile.batch, tile.z, tile.y, tile.x);
  window.first += term.channel * IN_CHANNEL_STRIDE;
  window.z += term.z * DILATION_D;
  window.y += term.y * DILATION_H;
  window.x += term.x * DILATION_W;
  int rows = block.z < (tile.depth - 1) * STRIDE_D + SPAN_D
                 ? (tile.height - 1) * STRIDE_H + SPAN_H
                 : 0;
  int columns = (tile.width - 1) * STRIDE_W + SPAN_W;

  FOR_EACH(r, count) {
    Tap tap;
    tap.z = block.z;
    tap.y = block.y + comb.row + r * comb.gap;
    tap.x = comb.column;
    v[r].x = LoadWithin(PASS, window, tap, rows, columns);
    tap.x += COLUMNS;
    v[r].y = LoadWithin(PASS, window, tap, rows, columns);
  }
#if DROPS_NAN
  bool dropped = false;
  FOR_EACH(r, count) {
    dropped = dropped || IsNan(v[r].x) || IsNan(v[r].y);
    v[r] = VEC2(IsNan(v[r].x) ? 0.0f : v[r].x, IsNan(v[r].y) ? 0.0f : v[r].y);
  }
  if (dropped) record.w = 1.0f;
#endif

  float peak = 0.0f;
  FOR_EACH(r, count) peak = max(peak, max(ABS(v[r].x), ABS(v[r].y)));
  bool slab = Below(window.z + block.z - INNER_FROM_D, INNER_D);
  int x = window.x + comb.column - INNER_FROM_W;
  bool left = slab && Below(x, INNER_W);
  bool right = slab && Below(x + COLUMNS, INNER_W);
  vec2 fold = roots[FOLD_ROOTS + comb.column];
  Tally tally = StartTally(record.xy, peak);
  FOR_EACH(r, count) {
    bool inner = Below(
        window.y + block.y + comb.row + r * comb.gap - INNER_FROM_H, INNER_H);
    tally = Count(Count(tally, v[r].x, inner && left), v[r].y, inner && right);
    v[r] = TimesConjugate(v[r], fold);
  }
  record.xy = EndTally(tally);
  record.z = max(record.z, peak);
  return record;
}
