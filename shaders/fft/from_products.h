// A source: the sum of a few spectra times their weights. TERMS is small enough
// for one block of the sum.
//
//   src      [tile][group][TERMS][CELLS]
//   weights  [group][FAN_OUT filters][TERMS][CELLS]

FUNCTION vec4 Load(CONTEXT, Block block, Comb comb, int count,
                   ARRAY_REF(vec2, v, MAX_RADIX), vec4 record) {
  int first_plane = Divide(block.plane, BY_FAN_OUT) * TERMS;
  FOR_EACH(r, count) v[r] = VEC2(0.0f, 0.0f);
  NO_UNROLL for (int term = 0; term < TERMS; ++term) {
    FOR_EACH(r, count) {
      int cell = CellOf(block, comb, r);
      v[r] += TimesConjugate(AS_VEC2(src[(first_plane + term) * CELLS + cell]),
                             WeightAt(PASS, block.channel * TERMS + term, cell));
    }
  }
  return record;
}
