// A source: tiles of dense float64 planes, [sample][GROUPS][IN_D][IN_H][IN_W],
// folded. Each term has LIMIT cells along an axis, and zeros after them.
//
//   SCALES  1 for weights, which are divided by CELLS so that no later step scales.

FUNCTION vec4 Load(CONTEXT, Block block, Comb comb, int count,
                   ARRAY_REF(vec2, v, MAX_RADIX), vec4 record) {
  Tile tile = TileAt(PASS, block.tile);
  Term term = TermAt(PASS, block.channel);
  int z = tile.z + term.z + block.z;
  int y = tile.y + term.y;
  int x = tile.x + term.x;
  int rows = block.z < LIMIT_D && z < IN_D ? min(LIMIT_H, IN_H - y) : 0;
  int columns = min(LIMIT_W, IN_W - x);
  int slab = (tile.batch * GROUPS + term.channel) * IN_D + z;
  vec2 fold = roots[FOLD_ROOTS + comb.column] * (SCALES != 0 ? 1.0 / CELLS : 1.0);
  FOR_EACH(r, count) {
    int row = block.y + comb.row + r * comb.gap;
    vec2 pair = VEC2(0.0, 0.0);
    if (row < rows && comb.column < columns) {
      int at = (slab * IN_H + y + row) * IN_W + x + comb.column;
      pair.x = as_double(src[at]);
      if (comb.column + COLUMNS < columns) pair.y = as_double(src[at + COLUMNS]);
    }
    v[r] = TimesConjugate(pair, fold);
  }
  return record;
}
