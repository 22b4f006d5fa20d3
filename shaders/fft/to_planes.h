// A sink: `dst`, for a later step.

FUNCTION vec4 Store(CONTEXT, Block block, Comb comb, int count,
                    ARRAY_REF(vec2, v, MAX_RADIX), vec4 record) {
  FOR_EACH(r, count) {
    dst[block.plane * CELLS + CellOf(block, comb, r)] = VEC2_BITS(v[r]);
  }
  return record;
}
