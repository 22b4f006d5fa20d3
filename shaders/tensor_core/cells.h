// Number the input's cells by sample, plane, row and column. The windows of a tile's
// positions then lie in one range of cells. A *patch* is that range, in local
// memory. Each lane points ldmatrix at the cell under its position and the
// current tap, or at a row of padding.

// Chunks are swizzled within each 128 bytes of a patch, so that the eight rows
// of a matrix fall into different banks.
FUNCTION uint SwizzledInPatch(CONTEXT, uint offset) {
  return offset ^ (offset >> SWIZZLE_SHIFT & SWIZZLE_MASK);
}

// The cell under a position's first tap, as if rows went on into the padding. It
// never falls as the position rises: the host sees to that.
FUNCTION int FirstCell(CONTEXT, int position) {
  if (SPECIAL && POINTWISE) return position;
  Window window = WindowOf(PASS, position);
  int plane = Divide(Divide(position, BY_OUT_W), BY_OUT_H);
  if (GENERAL) plane = Divide(plane, BY_OUT_D) * IN_D + window.z;
  return (plane * IN_H + window.y) * IN_W + window.x;
}
