// A sink: unfolds into whole tiles of float64, [plane][depth][TILE_H][2 COLUMNS].

FUNCTION vec4 Store(CONTEXT, Block block, Comb comb, int count,
                    ARRAY_REF(vec2, v, MAX_RADIX), vec4 record) {
  vec2 fold = roots[FOLD_ROOTS + comb.column];
  FOR_EACH(r, count) {
    vec2 pair = Times(v[r], fold);
    int at = 2 * (block.plane * CELLS + CellOf(block, comb, r)) - comb.column;
    dst[at] = as_uint2(pair.x);
    dst[at + COLUMNS] = as_uint2(pair.y);
  }
  return record;
}
