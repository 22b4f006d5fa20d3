// Single elements of any type, exactly. An element is a uvec2: an integer is 64
// bits of two's complement, low word first, and a float has its float32 bits in
// the low word.

FUNCTION bool IsSigned(int type) { return ((SIGNED_TYPES >> type) & 1) != 0; }
FUNCTION bool IsReal(int type) { return type == FLOAT32 || type == FLOAT16; }
FUNCTION uvec2 OfFloat(float x) { return UVEC2(FLOAT_BITS(x), 0u); }
FUNCTION uvec2 OfBool(bool x) { return UVEC2(x ? 1u : 0u, 0u); }

FUNCTION uvec2 Add64(uvec2 x, uvec2 y) {
  uint low = x.x + y.x;
  // By the top bits, since Oclgrind makes 255 of a comparison here.
  uint carry = ((x.x & y.x) | ((x.x | y.x) & ~low)) >> 31;
  return UVEC2(low, x.y + y.y + carry);
}

// `word` holds element `index`, of a type of at most 32 bits.
FUNCTION uvec2 ElementIn(uint word, int index, int type) {
  if (IsReal(type)) return OfFloat(Decode(word, index, type));
  int spare = 32 - (8 << SizeShift(type));
  uint top = word << (spare - ((index << SizeShift(type)) & 3) * 8);
  if (!IsSigned(type)) return UVEC2(top >> spare, 0u);
  return UVEC2(TO_UINT(TO_INT(top) >> spare), TO_UINT(TO_INT(top) >> 31));
}

// Defines Name(PASS, type, index).
#define DEFINE_READ(Name, words)                                              \
  FUNCTION uvec2 Name(CONTEXT, int type, int index) {                         \
    int word = (index << SizeShift(type)) >> 2;                               \
    if (SizeShift(type) == 3) return UVEC2(words[word], words[word + 1]);     \
    return ElementIn(words[word], index, type);                               \
  }

// An integer keeps its low bits.
FUNCTION void WriteElement(CONTEXT, int index, uvec2 x) {
  if (DST_TYPE == FLOAT16) x.x = PackHalves(VEC2(AS_FLOAT(x.x), 0.0f));
  StoreBits(PASS, index, x.x, x.y);
}

// The place among `size` that an index of `type` means, or -1 if there is none.
// A negative index counts from the end.
FUNCTION int PlaceAmong(uvec2 index, int type, int size) {
  int low = TO_INT(index.x);
  if (TO_INT(index.y) != low >> 31 || (low < 0 && !IsSigned(type))) return -1;
  return low < -size || low >= size ? -1 : low < 0 ? low + size : low;
}
