// Exact work on integers, which a float32 would round: casts between integer
// types, and ranges. A number is 64 bits of two's complement, low word first.
//
//   INTEGERS     IntegerMode's numbers: 1 saturates, and 2 keeps the low bits.
//   START, STEP  With COUNTS, element i is START + i * STEP. Each comes in two
//                parts, _HIGH * 2^24 + _LOW.

DEFINE_READ(ReadA, a)

FUNCTION uvec2 Join(int high, int low) {
  return UVEC2((TO_UINT(high) << 24) | TO_UINT(low), TO_UINT(high >> 8));
}

// Multiplies by doubling. A range has at most 2^24 elements.
FUNCTION uvec2 RangeElement(CONTEXT, int index) {
  uvec2 sum = Join(START_HIGH, START_LOW);
  uvec2 term = Join(STEP_HIGH, STEP_LOW);
  NO_UNROLL for (int bit = 0; bit < 24; ++bit) {
    if (((index >> bit) & 1) != 0) sum = Add64(sum, term);
    term = Add64(term, term);
  }
  return sum;
}

// The value of DST_TYPE that is nearest to `x`, which is of A_TYPE.
FUNCTION uvec2 Saturate(CONTEXT, uvec2 x) {
  int bits = (8 << SizeShift(DST_TYPE)) - (IsSigned(DST_TYPE) ? 1 : 0);
  uint low = ~0u >> (32 - min(bits, 32));
  uint high = bits > 32 ? ~0u >> (64 - max(bits, 33)) : 0u;
  if (!IsSigned(A_TYPE) || TO_INT(x.y) >= 0) {
    if (((x.x & ~low) | (x.y & ~high)) == 0u) return x;
    return UVEC2(low, high);
  }
  if (!IsSigned(DST_TYPE)) return UVEC2(0u, 0u);
  if (((x.x | low) & (x.y | high)) == ~0u) return x;
  return UVEC2(~low, ~high);
}

FUNCTION void ConvertIntegers(CONTEXT, Place p, int count) {
  NO_UNROLL for (int lane = 0; lane < min(count, 4); ++lane) {
    int index = A_INDEX(p) + lane * A_0;
    uvec2 x = UVEC2(0u, 0u);
    if (COUNTS != 0) {
      x = RangeElement(PASS, index);
    } else {
      x = ReadA(PASS, A_TYPE, index);
    }
    if (INTEGERS == 1) x = Saturate(PASS, x);
    StoreBits(PASS, DST_INDEX(p) + lane * DST_0, x.x, x.y);
  }
}
