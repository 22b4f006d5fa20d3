// Non-maximum suppression of each row of `boxes`, [row][LENGTH][4]. It takes the
// BLOCK boxes from FIRST on: box_overlaps.kernel finds which overlap, and
// box_sweep.kernel then decides which are kept. They share two arrays of uvec4:
//
//   overlaps  [row][MASKS][BLOCK]. A bit in one of a box's first VERDICTS masks says
//             that it is out of the running: it is not eligible, or overlaps a kept
//             box of an earlier block. The other masks have a bit for each earlier
//             box of the block, which is set if the two overlap.
//   kept      [row][1 + MOST]: how many boxes were kept so far, and their corners.

FUNCTION float Coordinate(CONTEXT, int index) {
  return Decode(boxes[WordOf(index, BOX_TYPE)], index, BOX_TYPE);
}

// Its low corner, and then its high one.
FUNCTION vec4 Box(CONTEXT, int index) {
  vec2 one = VEC2(Coordinate(PASS, 4 * index), Coordinate(PASS, 4 * index + 1));
  vec2 other = VEC2(Coordinate(PASS, 4 * index + 2), Coordinate(PASS, 4 * index + 3));
  return VEC4(min(one.x, other.x), min(one.y, other.y), max(one.x, other.x), max(one.y, other.y));
}
