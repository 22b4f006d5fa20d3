// A source: what an earlier step left in `src`. FAN_OUT neighbouring planes
// read the same one.

FUNCTION vec4 Load(CONTEXT, Block block, Comb comb, int count,
                   ARRAY_REF(vec2, v, MAX_RADIX), vec4 record) {
  int first = Divide(block.plane, BY_FAN_OUT) * CELLS;
  FOR_EACH(r, count) v[r] = AS_VEC2(src[first + CellOf(block, comb, r)]);
  return record;
}
