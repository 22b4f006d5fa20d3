// A source: the raw weights, dilated, padded, folded and divided by CELLS, so
// that no later step scales. Planes are [group][filter][term].
//
// Products take the conjugate of this spectrum, which flips the filter.

FUNCTION float WeightOfCell(CONTEXT, Block block, int y, int x) {
  Term term = TermAt(PASS, block.channel);
  int tap_z = Divide(block.z, BY_DILATION_D);
  int tap_y = Divide(y, BY_DILATION_H);
  int tap_x = Divide(x, BY_DILATION_W);
  if (tap_z * DILATION_D != block.z || tap_y * DILATION_H != y ||
      tap_x * DILATION_W != x || tap_z >= min(PART_TAPS_D, FILTER_D - term.z) ||
      tap_y >= min(PART_TAPS_H, FILTER_H - term.y) ||
      tap_x >= min(PART_TAPS_W, FILTER_W - term.x)) {
    return 0.0f;
  }
  int group = Divide(block.tile, BY_FILTERS);
  int row = (term.z + tap_z) * FILTER_H + term.y + tap_y;
  return RawWeight(PASS, group, block.tile - group * FILTERS, term.channel,
                   row * FILTER_W + term.x + tap_x);
}

FUNCTION vec4 Load(CONTEXT, Block block, Comb comb, int count,
                   ARRAY_REF(vec2, v, MAX_RADIX), vec4 record) {
  // A rolled loop: this runs once, so compile time matters more than speed.
  NO_UNROLL for (int r = 0; r < count; ++r) {
    int y = block.y + comb.row + r * comb.gap;
    vec2 pair = VEC2(WeightOfCell(PASS, block, y, comb.column),
                     WeightOfCell(PASS, block, y, comb.column + COLUMNS));
    v[r] = TimesConjugate(pair / TO_FLOAT(CELLS),
                          roots[FOLD_ROOTS + comb.column]);
  }
  return record;
}
